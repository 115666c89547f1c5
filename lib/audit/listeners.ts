import { GovernanceConfigError } from "../errors.ts";
import { bindWithoutCaller } from "../runtime/caller_context.ts";
import type { AuditEntry } from "./entry.ts";

/** Gets its own copy of a stored entry, and the name of its KV chain. What it throws or returns reaches no call. */
export type EntryListener = (entry: AuditEntry, chain: string | undefined) => unknown;

/** Lines that wait are handed over at this count, even if the event loop never came round. */
const MAX_PENDING = 10_000;

/** Tells listeners of entries after their calls have returned. */
export class Listeners {
  /** Each, and the only chain that it listens to. */
  readonly #listeners = new Map<EntryListener, string | undefined>();
  #pending: [line: string, chain?: string][] = [];
  #timer?: ReturnType<typeof setTimeout>;

  add(listener: EntryListener, chain?: string): () => void {
    if (typeof listener !== "function") {
      throw new GovernanceConfigError("onEntry takes a function.");
    }
    // Unbound, it would run in the async context, and so as the actor, of whichever call came first.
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
