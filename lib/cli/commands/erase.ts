import type { EraseReport, EraseSelector } from "../../../mod.ts";
import { parseConversationLabel } from "../../admin.ts";
import { type Command, type Flags, misuse } from "../command.ts";
import { existingKv } from "../files.ts";
import { KV_FLAGS, parseBefore, requireActorTenant, textFlag, wholeNumber } from "../flags.ts";
import { REMOVAL_FLAGS, runRemoval } from "../removal.ts";
import { runOnTargets } from "../run.ts";
import { openTargets, requireEntries } from "../targets.ts";
import { entries } from "../terminal.ts";
import { compactIfFile } from "./compact.ts";

const OUT_OF_REACH = "Nothing was erased from backups, exports, archives or Flue's own database.";

const SECOND_STEP =
  "To erase what still names this person, run this again with --mentions in place of --actor. It shows a preview first.";

function readSelector(flags: Flags): EraseSelector {
  const names = ["actor", "conversation", "contains", "mentions", "before", "seqs"];
  const [actorId, label, contains, mentions, before, seqs] = names.map((name) =>
    textFlag(flags, name)
  );
  const conversation = label && parseConversationLabel(label);
  if (label && !conversation) throw misuse("--conversation is an agent's name, a slash and an id.");
  const selector = {
    ...actorId && { actorId },
    ...conversation && { conversation },
    ...contains && { contains },
    ...mentions && { mentions },
    ...before && { before: parseBefore(before) },
    ...seqs && { seqs: seqs.split(",").map((seq) => wholeNumber(seq.trim(), "--seqs")) },
  };
  if (!Object.keys(selector).length) {
    throw misuse("Give --actor, --conversation, --contains, --mentions, --before or --seqs.");
  }
  requireActorTenant({ ...flags, actor: actorId ?? mentions });
  const tenantId = textFlag(flags, "tenant");
  return { ...tenantId && { tenantId }, ...selector };
}

/** Formats a list, such as "2 entries (seq 4, 5)". */
const listed = (seqs: number[]): string =>
  `${entries(seqs.length)} (seq ${seqs.slice(0, 20).join(", ")}${seqs.length > 20 ? ", …" : ""})`;

/** A line that lists some entries, or no line if there are none. */
function listLine(words: string, seqs: number[] = []): string[] {
  return seqs.length ? [`${words}: ${listed(seqs)}.`] : [];
}

function hasMentions({ kept, chains = {} }: EraseReport): boolean {
  return kept.records > 0 ||
    [kept, kept.access, ...Object.values(chains)].some(({ mentions }) => mentions?.length);
}

function describe(verb: string, report: EraseReport): string[] {
  const { seqs, accessSeqs, records, cancelled, approvedForOthers, warning, kept } = report;
  const chains = Object.entries(report.chains ?? {});
  const total = chains.reduce((sum, [, one]) => sum + one.seqs.length, seqs.length);
  const inChains = (words: string, list: "seqs" | "broken" | "mentions"): string[] =>
    chains.flatMap(([name, one]) => listLine(`${words} the chain "${name}"`, one[list]));
  const keptIn = (words: string, list: keyof typeof kept.access): string[] => [
    ...listLine(words, kept[list]),
    ...listLine(`${words}, in the access chain`, kept.access[list]),
    ...list === "format1" ? [] : inChains(`${words}, in`, list),
  ];
  const erased = total && total === seqs.length ? listed(seqs) : entries(total);
  return [
    `${verb} ${erased}, ${accessSeqs.length} of the access chain, and ${records} ${
      records === 1 ? "record" : "records"
    } of state.`,
    ...total > seqs.length ? listLine("In the default chain", seqs) : [],
    ...inChains("In", "seqs"),
    approvedForOthers &&
    `Of these, entries of other people's calls that this person approved: ${approvedForOthers}.`,
    cancelled && `Open requests that this cancels: ${cancelled}.`,
    warning && `Warning: ${warning}`,
    ...keptIn("Kept, because format 1 can only be pruned", "format1"),
    ...keptIn("Kept as evidence of tampering", "broken"),
    ...keptIn("Kept, and still naming this person", "mentions"),
    kept.records && `Other people's stored records that still name this person: ${kept.records}.`,
    ...kept.switches.map(({ tool = "every tool", tenantId }) =>
      `Kept: the switch that turns off ${tool} for this person in the tenant "${tenantId}".`
    ),
    kept.running &&
    `Calls that are under way, and need another erasure when they end: ${kept.running}.`,
  ].filter((line) => typeof line === "string");
}

export const erase: Command = {
  summary: "Erase data from entries and state, keep the log verifiable, and compact the file.",
  usage: "--by <name> [flags]",
  flags: {
    ...KV_FLAGS,
    tenant: ["<id>", "Only in this tenant (default: all, but --actor and --mentions need one)"],
    actor: ["<id>", "What this person called, asked for or decided"],
    conversation: ["<agent/id>", "What happened in this conversation"],
    contains: ["<text>", "Whatever holds this text"],
    mentions: ["<id>", "Whatever holds this id as a whole value or scope segment"],
    before: ["<time>", "What is older than this"],
    seqs: ["<n,n,…>", "These entries"],
    all: ["", "In every chain of the database, and not only in one app's"],
    ...REMOVAL_FLAGS,
  },
  examples: [
    "damper erase --tenant acme --actor u-7 --by ops --reason 'ticket 4411'",
    "damper erase --tenant acme --mentions u-7 --by ops",
    "damper erase --contains 'Baker Street' --by ops --dry-run",
  ],
  async run(flags, use) {
    const selector = readSelector(flags);
    if (flags.all && (flags.chain || flags.seqs)) {
      throw misuse("--all cannot be combined with --chain or --seqs.");
    }
    const result = await runRemoval(flags, async (options) => {
      return await runOnTargets(await openTargets(flags, use, "app"), async (target) => {
        const { gov, tenantChain: chain } = target;
        await requireEntries(target);
        if (chain && !flags.seqs) {
          throw misuse("An erasure covers every tenant's chain. Narrow it with --tenant.");
        }
        const json = await gov.erase({ ...selector, ...chain && { chain } }, options);
        // The database must be closed before it is compacted, so each pass opens its own targets.
        await gov.close();
        const lines = describe(options.dryRun ? "This would erase" : "Erased", json);
        return { json, lines: hasMentions(json) ? [...lines, SECOND_STEP] : lines };
      });
    });
    if (!flags["dry-run"]) result.lines.push(await compactIfFile(existingKv(flags)), OUT_OF_REACH);
    return result;
  },
};
