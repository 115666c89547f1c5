import { pingStore } from "../lib/admin.ts";
import { printFailure } from "../lib/runtime/time.ts";
import type { Source } from "./source.ts";

/** How long one answer serves every request. */
const ANSWER_MS = 1000;

/**
 * Makes the handler of `/readyz`, which anyone may call. It has one read under way at most, and rests
 * after each. Only the server's log gets the cause of a failure.
 */
export function readiness(source: Source): () => Promise<Response> {
  let answer: Promise<boolean>;
  let validUntil = 0;
  let wasReady = true;
  async function probe(): Promise<boolean> {
    validUntil = Infinity;
    wasReady = await pingStore(source.site.gov).then(() => true, (error) => {
      if (wasReady) printFailure("the readiness check")(error);
      return false;
    });
    validUntil = performance.now() + ANSWER_MS;
    return wasReady;
  }
  return async () => {
    if (performance.now() >= validUntil) answer = probe();
    return await answer ? new Response("ok") : new Response("unavailable", { status: 503 });
  };
}
