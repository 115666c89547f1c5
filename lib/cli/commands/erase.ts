// The commands erase and compact.
import type { EraseReport, EraseSelector, RemovalOptions } from "../../../mod.ts";
import { allChains, parseConversationLabel } from "../../admin.ts";
import { compactFile } from "../../runtime/compact.ts";
import { isFile, isPostgres } from "../../runtime/kv.ts";
import { type Command, type Flags, misuse, textFlag, type Use, wholeNumber } from "../command.ts";
import { CAREFUL_FLAGS, readBefore, remove } from "../removal.ts";
import { existingKv, KV_FLAGS, openHome, openLog, requireEntries, tenantChain } from "../source.ts";
import { confirm, entries, report } from "../terminal.ts";

const VACUUM = "VACUUM FULL damper_kv";
const OUT_OF_REACH =
  "Backups, exports, archives and Flue's own database still hold what they held.";

function readSelector(flags: Flags): EraseSelector {
  const read = <T>(name: string, field: string, parse: (text: string) => T): object =>
    flags[name] === undefined ? {} : { [field]: parse(textFlag(flags, name)!) };
  function conversation(text: string): object {
    const parsed = parseConversationLabel(text);
    if (!parsed) throw misuse("--conversation is an agent's name, a slash and an id.");
    return parsed;
  }
  const selector = {
    ...read("actor", "actorId", String),
    ...read("conversation", "conversation", conversation),
    ...read("contains", "contains", String),
    ...read("before", "before", readBefore),
    ...read(
      "seqs",
      "seqs",
      (text) => text.split(",").map((seq) => wholeNumber(seq.trim(), "--seqs")),
    ),
  };
  if (!Object.keys(selector).length) {
    throw misuse("Give --actor, --conversation, --contains, --before or --seqs.");
  }
  if (flags.actor && !flags.tenant) {
    throw misuse(
      "An actor's id means one person only in a tenant. Give --tenant, or --tenant '*' for all.",
    );
  }
  return selector;
}

const some = (seqs: number[]): string =>
  `seq ${seqs.slice(0, 20).join(", ")}${seqs.length > 20 ? ", …" : ""}`;

function describe(
  verb: string,
  { seqs, accessSeqs, records, cancelled, kept, chains = {} }: EraseReport,
): string[] {
  const total = Object.values(chains).reduce((sum, one) => sum + one.seqs.length, seqs.length);
  return [
    `${verb} ${entries(total)}${
      seqs.length ? ` (${total > seqs.length ? "in the default chain, " : ""}${some(seqs)})` : ""
    }, ${accessSeqs.length} of the access chain, and ${records} records of state.`,
    ...Object.entries(chains).flatMap(([name, { seqs, broken }]) => [
      seqs.length && `In the chain "${name}": ${entries(seqs.length)} (${some(seqs)}).`,
      broken.length && `Kept as evidence in the chain "${name}": ${some(broken)}.`,
    ]),
    cancelled && `Open requests that this cancels: ${cancelled}.`,
    kept.format1.length &&
    `Kept: ${entries(kept.format1.length)} of format 1, which can only be pruned (${
      some(kept.format1)
    }).`,
    kept.broken.length &&
    `Kept as evidence: ${entries(kept.broken.length)} that fail their hash (${some(kept.broken)}).`,
    kept.running &&
    `Calls that are under way, and need another erasure when they end: ${kept.running}.`,
  ].filter((line) => typeof line === "string");
}

/** The chains that have state of their own. Each one's erasure covers its tenants' and its access chain. */
async function defaultChains(flags: Flags, use: Use): Promise<string[]> {
  const log = openLog(flags, use);
  const names = new Set<string>();
  for await (const { log: { chain }, home } of allChains(log)) {
    names.add(home ?? chain!.replace(/\.access$/, ""));
  }
  await log.close();
  if (!names.size) throw misuse("The database has no chains.");
  return [...names];
}

async function compactIfFile(flags: Flags): Promise<string> {
  const location = existingKv(flags);
  if (isPostgres(location)) return `Postgres keeps the old rows until you run ${VACUUM}.`;
  if (!isFile(location)) {
    return "The store is hosted, so its own files and backups are out of reach.";
  }
  await compactFile(location);
  return "The database file is compacted.";
}

export const erase: Command = {
  summary: "Erase data from entries and state, keep the chain whole, and compact the file.",
  usage: "--by <name> [flags]",
  flags: {
    ...KV_FLAGS,
    tenant: ["<id>", "Only in this tenant (default: all, but --actor needs one)"],
    actor: ["<id>", "What this person called, asked for or decided"],
    conversation: ["<agent/id>", "What happened in this conversation"],
    contains: ["<text>", "Whatever holds this text"],
    before: ["<time>", "What is older than this"],
    seqs: ["<n,n,…>", "These entries"],
    all: ["", "In every chain of the database, and not only in one app's"],
    ...CAREFUL_FLAGS,
  },
  maxArguments: 0,
  examples: [
    "damper erase --tenant acme --actor u-7 --by ops --reason 'ticket 4411'",
    "damper erase --contains 'Baker Street' --by ops --dry-run",
  ],
  async run(flags, _, use) {
    const selector = readSelector(flags);
    if (flags.all && (flags.chain || flags.seqs)) {
      throw misuse("--all goes without --chain and without --seqs.");
    }
    const homes = flags.all ? await defaultChains(flags, use) : [flags.chain];
    async function run(dryRun: boolean, verb: string): Promise<[object, string[]]> {
      const reports: Record<string, EraseReport> = Object.create(null);
      for (const chain of homes) {
        const own = { ...flags, chain };
        const gov = use(await openHome(own));
        if (!flags.all) await requireEntries(gov);
        const where = tenantChain(own, gov);
        if (where.chain && !flags.seqs) {
          throw misuse("An erasure covers every tenant's chain. Narrow it with --tenant.");
        }
        const work = (options: RemovalOptions): Promise<EraseReport> =>
          gov.erase({ ...selector, ...where }, options);
        reports[gov.audit.chain!] = await remove(flags, work, dryRun);
        await gov.close();
      }
      const lines = Object.entries(reports).flatMap(([chain, one]) =>
        describe(flags.all ? `${chain}: ${verb}` : verb, one)
      );
      return [flags.all ? reports : Object.values(reports)[0], lines];
    }
    if (flags["dry-run"] || !flags.yes) {
      const [preview, lines] = await run(true, "This would erase");
      if (flags["dry-run"]) return (report(flags, preview, lines), 0);
      await confirm(lines);
    }
    const [done, lines] = await run(false, "Erased");
    report(flags, done, lines, await compactIfFile(flags), OUT_OF_REACH);
    return 0;
  },
};

export const compact: Command = {
  summary: "Rewrite the database file, so that nothing deleted can be read from it.",
  usage: "[flags]",
  flags: { kv: KV_FLAGS.kv },
  maxArguments: 0,
  examples: ["damper compact"],
  async run(flags) {
    if (!isFile(existingKv(flags))) {
      throw misuse(`Only a database file can be compacted. In Postgres, run ${VACUUM}.`);
    }
    report(flags, { compacted: true }, await compactIfFile(flags));
    return 0;
  },
};
