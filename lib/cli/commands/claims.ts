import { allChains } from "../../admin.ts";
import { type Command, misuse } from "../command.ts";
import { ACT_FLAGS, SOURCE_FLAGS, textFlag } from "../flags.ts";
import { openTargets, requireEntries } from "../targets.ts";

export const claims: Command = {
  summary: "List the idempotency keys whose outcome is unknown, or settle one.",
  usage: "[<id> --done|--not-done --by <name>] [flags]",
  flags: {
    ...SOURCE_FLAGS,
    file: ["<path>", "The JSONL log to record a settlement in, in place of a chain"],
    tenant: ["<id>", "List only this tenant's idempotency keys"],
    done: ["", "Settle it as done: the side effect happened"],
    "not-done": ["", "Settle it as not done, so that the call can be retried"],
    by: ACT_FLAGS.by,
    reason: ["<text>", "How you know, for the audit log"],
  },
  takesArgument: true,
  examples: [
    "damper claims",
    'damper claims WyI3Y2… --not-done --by ops --reason "no such refund at the bank"',
  ],
  async run(flags, use, id) {
    const [tenantId, by] = ["tenant", "by"].map((name) => textFlag(flags, name));
    const isSettling = id || by || flags.done || flags["not-done"];
    if (isSettling && !(id && by && !flags.done !== !flags["not-done"])) {
      throw misuse("To settle a claim, give its id, --by, and either --done or --not-done.");
    }
    const [target] = await openTargets(flags, use, "appState");
    const { gov, log } = target;
    const held = await gov.claims.list(tenantId ? { tenantId } : {});
    // An empty chain suggests a misspelt --chain, unless the database has no chains at all, as when
    // the app logs to a file.
    if (!held.length && log.chain && !(await allChains(log).next()).done) {
      await requireEntries(target);
    }
    if (!id) {
      const lines = held.flatMap((claim) => [
        `${claim.startedAt}  ${claim.tenantId}/${claim.actorId}  ${claim.tool}  ${claim.key}  (${claim.cause})`,
        `  ${claim.id}`,
      ]);
      return { json: held, lines: lines.length ? lines : ["No claim is held."] };
    }
    const claim = held.find((claim) => claim.id === id);
    if (!claim) throw misuse("No claim with that id is held. `damper claims` lists them.");
    // Anyone who can run this command has the database, and so has every role.
    const operator = { actor: { id: by!, roles: [claim.role] }, tenantId: claim.tenantId };
    const done = !!flags.done;
    await gov.claims.settle(id, { by: operator, done, reason: textFlag(flags, "reason") });
    const line = `Settled ${claim.key} as ${done ? "done" : "not done"}.`;
    return { json: { id, done }, lines: [line] };
  },
};
