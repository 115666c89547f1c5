// A removal record is the entry that records an erasure or a prune. Data that is missing without a
// removal record counts as tampering.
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
/** How many erasure records are cached, which bounds the memory used. */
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

/**
 * Whether a copy of a removal record, outside any chain, matches its own hash. If the verifier has
 * an HMAC key, the copy must be hashed with one.
 */
export function holdsAlone(parsed: Parsed, keyring: Keyring): boolean {
  const key = matchingKey(parsed, keyring, UNKEYED);
  return !!key && (!!key.id || !keyring.keys.length);
}

/**
 * Looks up a log's removal records before the verifier reaches them. The verifier checks their
 * links later. Without an HMAC key, it also returns records that are hashed with one. Those may be
 * forged, so the caller must authenticate them.
 */
export class RemovalRecords {
  readonly #driver: RowSource;
  readonly #keyring: Keyring;
  readonly #erasures = new Map<number, Parsed>();

  constructor(driver: RowSource, keyring: Keyring) {
    this.#driver = driver;
    this.#keyring = keyring;
  }

  /**
   * Finds the erasure record of an erased entry. It returns a promise only if the record is not
   * cached.
   */
  erasureOf({ header: { seq }, erased }: Parsed): Parsed | Promise<Parsed | undefined> {
    const known = this.#erasures.get(erased!);
    if (known && coversErasure(known.header, seq)) return known;
    return this.find(erased!).then((found) => {
      if (!found || !coversErasure(found.header, seq)) return undefined;
      if (this.#erasures.size >= REMEMBERED) {
        this.#erasures.delete(this.#erasures.keys().next().value!);
      }
      this.#erasures.set(erased!, found);
      return found;
    });
  }

  /**
   * Finds the entry at `seq`. If an archive ends before `seq`, finds the archive's copy of that
   * entry.
   */
  async find(seq: number): Promise<Parsed | undefined> {
    return this.#withValidHash(...await this.#linesFor(seq)).find(({ header }) =>
      header.seq === seq
    );
  }

  /**
   * Returns a fault if the removal record for the gap at `at` needs an HMAC key that this verifier
   * lacks. That is no sign of tampering. With `erased`, the gap is an erased body, and `erased` is
   * the seq of its erasure record. Otherwise the gap is the pruned start of the log.
   */
  async lacksKey(at: number, erased?: number): Promise<Fault | undefined> {
    const [lines] = await this.#linesFor(erased ?? await this.#pruneHint());
    const record = lines.map((line) => parseLine(line).header).find((header) =>
      header && !this.#keyring.find(header.keyId) &&
      (erased === undefined ? prunedBy(header)?.count! > at : coversErasure(header, at))
    );
    return record && missingKey(at, record, this.#keyring);
  }

  /** The record of the largest prune, or of the smallest prune that covers `atLeast` entries. */
  async lastPrune(atLeast?: number): Promise<Parsed | undefined> {
    const hint = await this.#pruneHint();
    const lines = await this.#driver.looseRemovalRecords?.() ?? [];
    const seqs = hint
      ? [hint]
      : lines.map(parseLine).flatMap(({ header }) => header && prunedBy(header) ? header.seq : []);
    const prunes: Parsed[] = [];
    // Each record is looked up by its seq, so that a copy never replaces an entry that the file
    // has.
    for (const seq of new Set(seqs)) {
      const found = await this.find(seq);
      if (found && prunedBy(found.header)?.count! >= (atLeast ?? 0)) prunes.push(found);
    }
    prunes.sort((a, b) => a.header.prunes!.count - b.header.prunes!.count);
    return prunes.at(atLeast === undefined ? -1 : 0);
  }

  /** The cached seq of the last prune record, or 0 if there is none, as in a file. */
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

  /**
   * Keeps the lines that match their own hashes. A verifier with no HMAC key also keeps the lines
   * that it cannot check.
   */
  #withValidHash(lines: (string | undefined)[], isLoose: boolean): Parsed[] {
    const keyring = this.#keyring;
    return lines.map(parseLine).filter((parsed): parsed is Parsed => {
      if (!parsed.header) return false;
      if (!keyring.keys.length && parsed.header.keyId !== undefined) return true;
      return isLoose ? holdsAlone(parsed, keyring) : !!matchingKey(parsed, keyring, UNKEYED);
    });
  }
}
