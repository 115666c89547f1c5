import { nextTick } from "../../runtime/time.ts";
import type { Item, KeyRange } from "../store.ts";

/** Reads the same number of keys from each of several ranges, in one query. */
type ListEach = (ranges: KeyRange[]) => Promise<Item[][]>;

const MAX_RANGES = 100;

/**
 * Lets ranges that are asked for together share a query, as the ends of a commit's chains do. None
 * joins a query that is on its way, so each sees every commit that was stored when it was asked for.
 */
export function batchLists(listEach: ListEach): (range: KeyRange) => Promise<Item[]> {
  let open: { ranges: KeyRange[]; pages: Promise<Item[][]> } | undefined;
  return async (range) => {
    if (!open || open.ranges.length === MAX_RANGES) {
      const ranges: KeyRange[] = [];
      const pages = nextTick().then(() => {
        if (open?.ranges === ranges) open = undefined;
        return listEach(ranges);
      });
      open = { ranges, pages };
    }
    const at = open.ranges.push(range) - 1;
    return (await open.pages)[at];
  };
}
