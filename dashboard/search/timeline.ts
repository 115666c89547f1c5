import { ownerOf } from "../meta.ts";
import type { Checked } from "../reader.ts";
import type { Site } from "../site.ts";
import { type Filter, toQuery } from "./filter.ts";
import { readFound, withoutPayloads } from "./search.ts";

/** A call's entries, and how many of its repeats were left out. */
export type Timeline = Checked[] & { omitted: number };

/** What a caller can cause any number of times. None of them is how a call began, ran or was answered. */
const REPEATS = ["replayed", "pending", "denied"];

/**
 * A call's entries, oldest first: its request, decision, intent, outcome, replays and settlement.
 *
 * @param maxRepeats Of each kind of repeat, only the first and the newest this many are read.
 */
export async function findTimeline(
  site: Site,
  first: Checked,
  maxRepeats = Infinity,
): Promise<Timeline> {
  const { index } = site.monitor;
  const start = first.meta;
  const steps = new Map([[start.seq, first]]);
  const omitted = new Set<number>();
  const ids = new Set([start.callId, start.origin, start.approvalRef]);
  // A Set's iterator also visits what is added on the way.
  for (const id of ids) {
    if (!id || start.tenantId === undefined) continue;
    const filter: Filter = { terms: [["call", id]], tenantId: ownerOf(start) };
    const select = (...more: Filter["terms"]): number[] =>
      index.select(toQuery({ ...filter, terms: [...filter.terms, ...more] }));
    const skipped = new Set(
      REPEATS.flatMap((kind) => select(["outcome", kind]).slice(1, -maxRepeats)),
    );
    for (const seq of skipped) omitted.add(seq);
    const unread = select().filter((seq) => !skipped.has(seq) && !steps.has(seq));
    const positions = unread.map((seq) => ({ site, seq }));
    for (const step of await readFound(positions, filter, withoutPayloads, true)) {
      const { meta, check } = step;
      steps.set(meta.seq, step);
      if (check === "failed") continue;
      ids.add(meta.origin).add(meta.approvalRef);
      // Only a call that ran is the origin of others.
      if (meta.decision === "allow" && meta.outcome !== "replayed") ids.add(meta.callId);
    }
  }
  return Object.assign([...steps.values()].sort((a, b) => a.meta.seq - b.meta.seq), {
    omitted: [...omitted].filter((seq) => !steps.has(seq)).length,
  });
}
