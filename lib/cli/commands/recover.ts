import { recoverChain } from "../../admin.ts";
import { type Command, misuse } from "../command.ts";
import { KV_FLAGS, textFlag } from "../flags.ts";
import { emptyLog, openTargets } from "../targets.ts";
import { confirm } from "../terminal.ts";

export const recover: Command = {
  summary: "After a break, go on in a new chain, which takes over the requests and claims.",
  usage: "--to <chain> [flags]",
  flags: {
    ...KV_FLAGS,
    to: ["<chain>", "The new chain's name"],
    archive: [
      "<path>",
      "Once the app has moved: a new file that gets the old chain, which is deleted",
    ],
    yes: ["", "Do not ask before archiving"],
    by: ["<name>", 'Who does it, for the record (default: "operator")'],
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
      ? `Have the app's "chain" function give "${to}" in place of "${chain}".`
      : `Restart the app with DAMPER_CHAIN=${to}.`;
    const lines = [`The chain "${to}" has taken over ${moved} records. ${next}`];
    return { json: { chain: to, moved }, lines };
  },
};
