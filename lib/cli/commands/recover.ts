import { recoverChain } from "../../admin.ts";
import { type Command, misuse } from "../command.ts";
import { KV_FLAGS, textFlag } from "../flags.ts";
import { emptyLog, openTargets } from "../targets.ts";
import { confirm } from "../terminal.ts";

export const recover: Command = {
  summary: "Replace a broken chain with a new one, keeping approval requests and idempotency keys.",
  usage: "--to <chain> [flags]",
  flags: {
    ...KV_FLAGS,
    to: ["<chain>", "The new chain's name"],
    archive: [
      "<path>",
      "Move the old chain to this new file. Use it once the app writes to the new chain",
    ],
    yes: ["", "Do not ask before archiving"],
    by: ["<name>", 'Your name, for the audit log (default: "operator")'],
  },
  examples: [
    "damper recover --to default-2",
    "damper recover --chain acme --to acme-2 --archive acme.jsonl",
  ],
  async run(flags, use) {
    const to = textFlag(flags, "to");
    if (!to) throw misuse("Name the new chain with --to.");
    const [{ gov, log, tenantChain: chain }] = await openTargets(flags, use, "governedLog");
    if (!flags.chain && !(await gov.audit.status()).count) throw emptyLog(gov.audit);
    const [by = "operator", archive] = ["by", "archive"].map((name) => textFlag(flags, name));
    if (archive && !flags.yes) {
      await confirm([
        `This would move the chain "${log.chain}" to ${archive}, and delete its entries.`,
      ]);
    }
    const options = { to, by, ...chain && { from: chain }, ...archive && { archive } };
    const moved = await recoverChain(gov, options);
    const next = archive
      ? `The old chain is now only in ${archive}. \`damper compact\` removes its bytes from a database file.`
      : chain
      ? `Have the app's "chain" function return "${to}" instead of "${chain}".`
      : `Restart the app with DAMPER_CHAIN=${to}.`;
    const lines = [archive ? next : `The chain "${to}" has taken over ${moved} records. ${next}`];
    return { json: { chain: to, moved }, lines };
  },
};
