import { checkOptions } from "../values/options.ts";
import { draftOf, EMPTY, link } from "./chain.ts";
import type { AuditInput } from "./entry.ts";
import { type HmacKey, Keyring } from "./keyring.ts";
import { AuditLog, type End, type Row, type Shelf } from "./log.ts";

const PAGE = 500;

/** Options of {@linkcode InMemoryAuditLog}. */
export interface InMemoryAuditLogOptions {
  /** Chains with HMAC-SHA256 in place of SHA-256. */
  hmacKey?: HmacKey;
}

/** A chain that lasts as long as the process: for tests. */
export class InMemoryAuditLog extends AuditLog {
  /** @internal */
  readonly shelf: Shelf = memoryShelf();
  readonly #lines: string[] = [];
  #tip = EMPTY;

  /** Makes an empty log. */
  constructor(options: InMemoryAuditLogOptions = {}) {
    checkOptions("InMemoryAuditLog", options, { hmacKey: "any" });
    super(Keyring.of(options));
  }

  /** @internal */
  write(fields: AuditInput): Promise<string> {
    const { current } = this.keyring;
    const { links, tip } = link(this.#tip, [draftOf(fields, current.id)], current);
    this.#lines.push(links[0].line);
    this.#tip = tip;
    this.stored(links);
    return Promise.resolve(links[0].line);
  }

  /** @internal */
  rows(from: number, to: number): Iterable<Row[]> {
    return pagesOf(this.#lines, from, to);
  }

  /** @internal */
  end(): Promise<End> {
    return Promise.resolve(endOf(this.#lines));
  }
}

/** Pages of lines that are all at hand. */
export function* pagesOf(lines: readonly string[], from: number, to: number): Generator<Row[]> {
  for (const end = Math.min(to, lines.length); from < end; from += PAGE) {
    yield lines.slice(from, Math.min(end, from + PAGE))
      .map((text, i) => ({ position: from + i, text }));
  }
}

/** The end of lines that are all at hand. */
export function endOf(lines: readonly string[]): End {
  const count = lines.length;
  return { count, last: count ? { position: count - 1, text: lines[count - 1] } : undefined };
}

/** A shelf that lasts as long as the process. */
export function memoryShelf(): Shelf {
  const values = new Map<string, Uint8Array>();
  return {
    get: (name) => Promise.resolve(values.get(name)),
    set: (name, value) => Promise.resolve(void values.set(name, value)),
  };
}
