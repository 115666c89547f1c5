import { recoverChain } from "../admin.ts";
import { type Command, misuse, textFlag } from "./command.ts";
import { emptyLog, KV_FLAGS, openGovernor, tenantChain } from "./source.ts";
import { report } from "./terminal.ts";

export const recover: Command = {
  summary: "After a break, go on in a new chain, which takes over the requests and claims.",
  usage: "--to <chain> [flags]",
  flags: {
    ...KV_FLAGS,
    to: ["<chain>", "The new chain's name"],
    by: ["<name>", 'Who does it, for the record (default: "operator")'],
  },
  maxArguments: 0,
  examples: ["damper recover --to default-2"],
  async run(flags, _, use) {
    const to = textFlag(flags, "to");
    if (!to) throw misuse("Name the new chain with --to.");
    const gov = use(await openGovernor(flags));
    const { chain } = tenantChain(flags, gov);
    if (!flags.chain && !(await gov.audit.status()).count) throw emptyLog(gov.audit);
    const moved = await recoverChain(gov, to, textFlag(flags, "by") ?? "operator", chain);
    const next = chain
      ? `Have the app's "chain" function give "${to}" in place of "${chain}".`
      : `Restart the app with DAMPER_CHAIN=${to}.`;
    report(
      flags,
      { chain: to, moved },
      `The chain "${to}" has taken over ${moved} records. ${next}`,
    );
    return 0;
  },
};
