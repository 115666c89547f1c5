import { START, type TenantChains } from "../lib/admin.ts";
import type { Cursor, Fault } from "../lib/audit.ts";
import type { ChainState } from "./monitor.ts";

/** What is known of one tenant's chain. */
export interface Surveyed {
  name: string;
  state: ChainState["state"];
  /** The furthest point that has been verified. */
  seen: Cursor;
  fault?: Fault;
  /** Where a full pass has come to. It must arrive at `seen` again. */
  pass?: Cursor;
  passEndedAt?: number;
  /** The database no longer lists it. It goes on being verified until someone accepts that. */
  isUnlisted?: boolean;
}

/** How many chains a step looks at. */
const AT_ONCE = 16;
/** After a round of many steps, the next waits this many times as long as it took. */
const REST = 10;

/** Verifies all tenants' chains in bounded steps. It keeps a position for each, and no entry. */
export class Survey {
  readonly chains: Map<string, Surveyed> = new Map();
  readonly #source: TenantChains;
  readonly #everyMs: number;
  /** The chains that this round has yet to finish. */
  #due: Surveyed[] = [];
  #round?: { startedAt: number; steps: number };
  #restUntil = 0;
  #isWanted = false;
  /** A full pass that ended before this is outdated. */
  #requestedAt = 0;

  constructor(source: TenantChains, everyMs: number) {
    this.#source = source;
    this.#everyMs = everyMs;
  }

  /** How many chains are in a state. */
  count(state: Surveyed["state"]): number {
    return [...this.chains.values()].filter((chain) => chain.state === state).length;
  }

  /** The chains that were there, and have been taken out of the database. */
  unlisted(): Surveyed[] {
    return [...this.chains.values()].filter(({ isUnlisted }) => isUnlisted);
  }

  /** Has the next step start a round, unless the last one was long and has just ended. */
  allowRound(): void {
    this.#isWanted ||= !this.#round && Date.now() >= this.#restUntil;
  }

  /** Has the next round verify every chain from its start. */
  requestPass(): void {
    this.#requestedAt = Date.now();
    this.#isWanted = true;
  }

  /** Notes a break that was found elsewhere. It stands until a full pass gets through. */
  report(name: string, fault: Fault): void {
    const chain = this.chains.get(name);
    if (chain) {
      Object.assign(chain, {
        state: "broken",
        fault,
        passEndedAt: chain.passEndedAt ?? Date.now(),
      });
    }
  }

  /** Checks up to `size` entries of each of some chains, and says whether there is more to do. */
  async step(size: number): Promise<boolean> {
    if (!this.#round && this.#isWanted) await this.#startRound();
    if (!this.#round) return false;
    const some = this.#due.slice(0, AT_ONCE);
    const areDone = await Promise.all(some.map((chain) => this.#check(chain, size)));
    // A long chain goes to the back, so that the others do not wait for it.
    this.#due = [...this.#due.slice(AT_ONCE), ...some.filter((_, i) => !areDone[i])];
    const { startedAt } = this.#round;
    if (this.#round.steps++) this.#restUntil = Date.now() + REST * (Date.now() - startedAt);
    if (!this.#due.length) this.#round = undefined;
    return !!this.#round || this.#isWanted;
  }

  async #startRound(): Promise<void> {
    const startedAt = Date.now();
    const listed = new Set(await Array.fromAsync(this.#source.names()));
    for (const name of listed) {
      if (!this.chains.has(name)) this.chains.set(name, { name, state: "verifying", seen: START });
    }
    this.#due = [...this.chains.values()];
    const oldest = Math.max(this.#requestedAt, startedAt - this.#everyMs);
    for (const chain of this.#due) {
      chain.isUnlisted = !listed.has(chain.name);
      if (chain.passEndedAt! <= oldest) chain.pass = { ...START };
    }
    this.#isWanted = false;
    this.#round = { startedAt, steps: 0 };
  }

  /** Answers whether the chain is done for this round. */
  async #check(chain: Surveyed, size: number): Promise<boolean> {
    const { pass, seen } = chain;
    if (chain.fault && !pass) return true;
    const cursor = pass ?? { ...seen };
    const until = Math.min(cursor.count + size, pass ? seen.count : Infinity);
    let fault = until ? await this.#source.log(chain.name).check(cursor, { until }) : undefined;
    if (!fault && pass) {
      if (pass.count < seen.count && pass.count >= until) return false;
      if (pass.count > seen.count || pass.hash === seen.hash) {
        Object.assign(chain, { pass: undefined, fault: undefined, passEndedAt: Date.now() });
        return await this.#check(chain, size);
      }
      fault = {
        at: 0,
        kind: "history",
        reason: "its entries are not those that were verified before",
      };
    }
    if (!fault && !cursor.count) fault = { at: 0, kind: "end", reason: "all its entries are gone" };
    if (!pass) chain.seen = cursor;
    if (!fault && cursor.count >= until) return false;
    const state = !fault ? "verified" : fault.needsKey ? "needs_key" : "broken";
    Object.assign(chain, { state, fault, pass: undefined });
    if (pass || !chain.passEndedAt) chain.passEndedAt = Date.now();
    return true;
  }
}
