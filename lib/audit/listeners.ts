import { GovernanceConfigError } from "../errors.ts";
import { bindWithoutCaller } from "../runtime/caller_context.ts";
import type { AuditEntry } from "./entry.ts";

/**
 * Receives its own copy of each stored entry, and the chain's name if the log is in a database.
 * Nothing that it throws or returns affects a tool call.
 */
export type EntryListener = (entry: AuditEntry, chain: string | undefined) => unknown;

/** Once this many lines are queued, they are delivered without waiting for the event loop. */
const MAX_PENDING = 10_000;

/** Tells listeners of entries after their calls have returned. */
export class Listeners {
  /** Each listener, and its chain if it listens to only one. */
  readonly #listeners = new Map<EntryListener, string | undefined>();
  #pending: [line: string, chain?: string][] = [];
  #timer?: ReturnType<typeof setTimeout>;

  add(listener: EntryListener, chain?: string): () => void {
    if (typeof listener !== "function") {
      throw new GovernanceConfigError("onEntry takes a function.");
    }
    // Otherwise the listener would inherit the async context, and so the identity, of some earlier
    // call.
    const bound = bindWithoutCaller(listener);
    this.#listeners.set(bound, chain);
    return () => void this.#listeners.delete(bound);
  }

  tell(line: string, chain?: string): void {
    if (!this.#listeners.size) return;
    if (this.#pending.push([line, chain]) >= MAX_PENDING) this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), 0);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const [line, chain] of this.#pending.splice(0)) {
      for (const [listener, only] of this.#listeners) {
        if ((only ?? chain) !== chain) continue;
        new Promise((resolve) => resolve(listener(JSON.parse(line), chain)))
          .catch((error) => console.error("Damper: an onEntry listener failed.", error));
      }
    }
  }
}
