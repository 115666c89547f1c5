import type { Conversation, Governor } from "../../mod.ts";
import { wrapped } from "./stores.ts";

/** A real database, and a way to count the requests that some work sends it. */
export function countedRoundTrips(location: string) {
  let requests = 0;
  const kv = wrapped(location, (real) => ({
    get: (keys) => (requests++, real.get(keys)),
    list: (...args) => (requests++, real.list(...args)),
    commit: (commit) => (requests++, real.commit(commit)),
  }));
  async function count(work: () => Promise<unknown>) {
    // Upkeep starts with a governor's first call, and is no part of a later one.
    for (let seen = -1; seen < requests; await new Promise((done) => setTimeout(done, 50))) {
      seen = requests;
    }
    requests = 0;
    await work();
    return requests;
  }
  return { kv, count };
}

/** Calls a tool as whoever the conversation is bound to. */
export function inConversation(
  gov: Governor,
  conversation: Conversation,
  tool: object,
  args: object,
) {
  return gov.call(tool as never, args as never, { conversation });
}
