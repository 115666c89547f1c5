import { type Command, misuse, textFlag } from "../command.ts";
import { openGovernor, requireKnownChain, SOURCE_FLAGS } from "../source.ts";
import { report } from "../terminal.ts";

export const claims: Command = {
  summary: "List the idempotency keys whose outcome is unknown, or settle one.",
  usage: "[<id> --done|--not-done --by <name>] [flags]",
  flags: {
    ...SOURCE_FLAGS,
    file: ["<path>", "The JSONL log to record a settlement in, in place of a chain"],
    tenant: ["<id>", "Only this tenant's"],
    done: ["", "The effect happened"],
    "not-done": ["", "It did not, so the key is free again"],
    by: ["<name>", "Who settles it, for the record"],
    reason: ["<text>", "How they know"],
  },
  maxArguments: 1,
  examples: [
    "damper claims",
    'damper claims WyI3Y2… --not-done --by ops --reason "no such refund at the bank"',
  ],
  async run(flags, [id], use) {
    const [tenantId, by] = ["tenant", "by"].map((name) => textFlag(flags, name));
    const isSettling = id || by || flags.done || flags["not-done"];
    if (isSettling && !(id && by && !flags.done !== !flags["not-done"])) {
      throw misuse("To settle a claim, give its id, --by, and either --done or --not-done.");
    }
    const gov = use(await openGovernor(flags));
    const held = await gov.claims.list(tenantId ? { tenantId } : {});
    if (!held.length) await requireKnownChain(gov);
    if (!id) {
      const lines = held.flatMap((claim) => [
        `${claim.startedAt}  ${claim.tenantId}/${claim.actorId}  ${claim.tool}  ${claim.key}  (${claim.cause})`,
        `  ${claim.id}`,
      ]);
      report(flags, held, lines.length ? lines : "No claim is held.");
      return 0;
    }
    const claim = held.find((claim) => claim.id === id);
    if (!claim) throw misuse("No claim with that id is held. `damper claims` lists them.");
    // Whoever can run this has the database and its key, and so every role.
    const operator = { actor: { id: by!, roles: [claim.role] }, tenantId: claim.tenantId };
    const done = !!flags.done;
    await gov.claims.settle(id, { by: operator, done, reason: textFlag(flags, "reason") });
    report(flags, { id, done }, `Settled ${claim.key} as ${done ? "done" : "not done"}.`);
    return 0;
  },
};
