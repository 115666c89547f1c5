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

const OUT_OF_REACH =
  "Backups, exports, archives and Flue's own database still hold what they held.";

function readSelector(flags: Flags): EraseSelector {
  const names = ["actor", "conversation", "contains", "before", "seqs"];
  const [actorId, label, contains, before, seqs] = names.map((name) => textFlag(flags, name));
  const conversation = label && parseConversationLabel(label);
  if (label && !conversation) throw misuse("--conversation is an agent's name, a slash and an id.");
  const selector = {
    ...actorId && { actorId },
    ...conversation && { conversation },
    ...contains && { contains },
    ...before && { before: parseBefore(before) },
    ...seqs && { seqs: seqs.split(",").map((seq) => wholeNumber(seq.trim(), "--seqs")) },
  };
  if (!Object.keys(selector).length) {
    throw misuse("Give --actor, --conversation, --contains, --before or --seqs.");
  }
  requireActorTenant(flags);
  const tenantId = textFlag(flags, "tenant");
  return { ...tenantId && { tenantId }, ...selector };
}

const listSeqs = (seqs: number[]): string =>
  `seq ${seqs.slice(0, 20).join(", ")}${seqs.length > 20 ? ", …" : ""}`;

function describe(verb: string, report: EraseReport): string[] {
  const { seqs, accessSeqs, records, cancelled, kept, chains = {} } = report;
  const total = Object.values(chains).reduce((sum, one) => sum + one.seqs.length, seqs.length);
  const where = total > seqs.length ? "in the default chain, " : "";
  const erased = entries(total) + (seqs.length ? ` (${where}${listSeqs(seqs)})` : "");
  const [format1, broken] = [kept.format1, kept.broken].map(listSeqs);
  return [
    `${verb} ${erased}, ${accessSeqs.length} of the access chain, and ${records} records of state.`,
    ...Object.entries(chains).flatMap(([name, { seqs, broken }]) => [
      seqs.length && `In the chain "${name}": ${entries(seqs.length)} (${listSeqs(seqs)}).`,
      broken.length && `Kept as evidence in the chain "${name}": ${listSeqs(broken)}.`,
    ]),
    cancelled && `Open requests that this cancels: ${cancelled}.`,
    kept.format1.length &&
    `Kept: ${entries(kept.format1.length)} of format 1, which can only be pruned (${format1}).`,
    kept.broken.length &&
    `Kept as evidence: ${entries(kept.broken.length)} that fail their hash (${broken}).`,
    kept.running &&
    `Calls that are under way, and need another erasure when they end: ${kept.running}.`,
  ].filter((line) => typeof line === "string");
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
    ...REMOVAL_FLAGS,
  },
  examples: [
    "damper erase --tenant acme --actor u-7 --by ops --reason 'ticket 4411'",
    "damper erase --contains 'Baker Street' --by ops --dry-run",
  ],
  async run(flags, use) {
    const selector = readSelector(flags);
    if (flags.all && (flags.chain || flags.seqs)) {
      throw misuse("--all goes without --chain and without --seqs.");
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
        return { json, lines: describe(options.dryRun ? "This would erase" : "Erased", json) };
      });
    });
    if (!flags["dry-run"]) result.lines.push(await compactIfFile(existingKv(flags)), OUT_OF_REACH);
    return result;
  },
};
