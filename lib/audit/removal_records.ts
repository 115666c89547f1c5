// A removal record is the entry that records an erasure or a prune. Whatever is gone without one is tampering.
import { matchingKey } from "./chain.ts";
import type { AuditEntry, Pruned } from "./entry.ts";
import { type Keyring, UNKEYED } from "./keyring.ts";
import { type Parsed, parseLine } from "./line.ts";
import type { RowSource } from "./rows.ts";
import { type Fault, missingKey } from "./verifier.ts";

export const ERASE_TOOL = "damper.erase";
export const PRUNE_TOOL = "damper.prune";
/** The name under which a log's cache has the seq of its last prune. */
export const PRUNE_HINT = "pruned";
/** How many erasures are remembered, so that memory stays flat. */
const REMEMBERED = 2000;

/** Whether `record` is the record of an erasure that covers `seq`. */
export function coversErasure({ tool, seq: own, erases }: AuditEntry, seq: number): boolean {
  if (tool !== ERASE_TOOL || !(seq < own) || !Array.isArray(erases)) return false;
  let low = 0;
  for (let high = erases.length; low < high;) {
    const middle = (low + high) >> 1;
    if (erases[middle]?.[1] < seq) low = middle + 1;
    else high = middle;
  }
  return erases[low]?.[0] <= seq;
}

/** What `record` prunes, if it is the record of a prune. */
export function prunedBy({ tool, seq, prunes }: AuditEntry): Pruned | undefined {
  return tool === PRUNE_TOOL && prunes?.count! <= seq && Array.isArray(prunes?.edge)
    ? prunes
    : undefined;
}

/** Whether a copy of a removal record, which is outside any chain, matches its own hash. */
export function holdsAlone(parsed: Parsed, keyring: Keyring): boolean {
  // Without the key nothing can be said, and the verifier says so of the entries themselves.
  if (!keyring.keys.length && parsed.header.keyId !== undefined) return true;
  return !!matchingKey(parsed, keyring, UNKEYED);
}

/** Finds a log's removal records, ahead of the verifier. It checks their links when it gets to them. */
export class RemovalRecords {
  readonly #driver: RowSource;
  readonly #keyring: Keyring;
  readonly #erasures = new Map<number, Parsed>();

  constructor(driver: RowSource, keyring: Keyring) {
    this.#driver = driver;
    this.#keyring = keyring;
  }

  /** Whether an entry's body was erased on the record. It needs a wait only for a removal record that is new. */
  coversErased({ header: { seq }, erased }: Parsed): boolean | Promise<boolean> {
    const known = this.#erasures.get(erased!);
    if (known && coversErasure(known.header, seq)) return true;
    return this.find(erased!).then((found) => {
      if (!found || !coversErasure(found.header, seq)) return false;
      if (this.#erasures.size >= REMEMBERED) {
        this.#erasures.delete(this.#erasures.keys().next().value!);
      }
      this.#erasures.set(erased!, found);
      return true;
    });
  }

  /** The entry at `seq`, or if an archive ends before that, its copy of it. */
  async find(seq: number): Promise<Parsed | undefined> {
    return this.#sound(...await this.#linesFor(seq)).find(({ header }) => header.seq === seq);
  }

  /**
   * The fault of a gap at `at` whose removal record is under a key that this verifier lacks, which is no sign of
   * tampering. The gap is an erased body that names the record `erased`, or else a pruned start.
   */
  async lacksKey(at: number, erased?: number): Promise<Fault | undefined> {
    const [lines] = await this.#linesFor(erased ?? await this.#pruneHint());
    const record = lines.map((line) => parseLine(line).header).find((header) =>
      header && !this.#keyring.find(header.keyId) &&
      (erased === undefined ? prunedBy(header)?.count! > at : coversErasure(header, at))
    );
    return record && missingKey(at, record, this.#keyring);
  }

  /** The record of the prune that goes furthest, or of the shortest that goes as far as `atLeast`. */
  async lastPrune(atLeast?: number): Promise<Parsed | undefined> {
    const hint = await this.#pruneHint();
    const found = hint
      ? [await this.find(hint)]
      : this.#sound(await this.#driver.looseRemovalRecords?.() ?? [], true);
    const prunes = found.filter((one): one is Parsed =>
      !!one && prunedBy(one.header)?.count! >= (atLeast ?? 0)
    )
      .sort((a, b) => a.header.prunes!.count - b.header.prunes!.count);
    return prunes.at(atLeast === undefined ? -1 : 0);
  }

  /** 0 if there is none, as in a file. */
  async #pruneHint(): Promise<number> {
    const { cache, looseRemovalRecords } = this.#driver;
    return looseRemovalRecords
      ? 0
      : Number(new TextDecoder().decode(await cache.get(PRUNE_HINT))) || 0;
  }

  async #linesFor(seq: number): Promise<[lines: (string | undefined)[], isLoose: boolean]> {
    const pages = seq
      ? await Array.fromAsync(this.#driver.rows(seq, seq + 1, { cutLarge: true }))
      : [];
    const [row] = pages.flat();
    return row ? [[row.text], false] : [await this.#driver.looseRemovalRecords?.() ?? [], true];
  }

  /** A loose line has no place in the chain, so with a key it must be keyed. */
  #sound(lines: (string | undefined)[], isLoose: boolean): Parsed[] {
    const mustBeKeyed = isLoose && this.#keyring.keys.length > 0;
    return lines.map(parseLine).filter((parsed): parsed is Parsed =>
      !!parsed.header && holdsAlone(parsed, this.#keyring) && !(mustBeKeyed && !parsed.header.keyId)
    );
  }
}
