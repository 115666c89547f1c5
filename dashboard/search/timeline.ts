import { ownerOf } from "../meta.ts";
import type { Checked } from "../reader.ts";
import type { Site } from "../site.ts";
import type { Filter } from "./filter.ts";
import { searchMeta } from "./search.ts";

/** Of each id's entries, at most the newest this many are shown. */
const MAX_EACH = 100;

/** A call's entries, oldest first: its request, decision, intent, outcome, replays and settlement. */
export async function findTimeline(site: Site, first: Checked): Promise<Checked[]> {
  const start = first.meta;
  const steps = new Map([[start.seq, first]]);
  const ids = new Set([start.callId, start.origin, start.approvalRef]);
  // A Set's iterator also visits what is added on the way.
  for (const id of ids) {
    if (id === undefined || start.tenantId === undefined || ids.size > MAX_EACH) continue;
    const filter: Filter = { terms: [["call", id]], tenantId: ownerOf(start) };
    for (const step of (await searchMeta(site, filter, { limit: MAX_EACH })).items) {
      const { meta } = step;
      steps.set(meta.seq, step);
      ids.add(meta.origin).add(meta.approvalRef);
      // Only a call that ran is the origin of others.
      if (meta.decision === "allow" && meta.outcome !== "replayed") ids.add(meta.callId);
    }
  }
  return [...steps.values()].sort((a, b) => a.meta.seq - b.meta.seq);
}
