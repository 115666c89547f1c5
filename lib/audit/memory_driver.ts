import { draftEntry, EMPTY } from "./chain.ts";
import { LogDriver } from "./driver.ts";
import type { AuditInput } from "./entry.ts";
import type { BlobCache, End, Row } from "./rows.ts";

const PAGE = 500;

/** A driver that can return all of its lines as one list. */
export abstract class ListDriver extends LogDriver {
  readonly #values = new Map<string, Uint8Array>();
  readonly cache: BlobCache = {
    get: (name) => Promise.resolve(this.#values.get(name)),
    set: (name, value) => Promise.resolve(void this.#values.set(name, value)),
  };

  protected abstract lines(): string[] | Promise<string[]>;

  async *rows(from: number, to: number): AsyncGenerator<Row[]> {
    const lines = await this.lines();
    for (const end = Math.min(to, lines.length); from < end; from += PAGE) {
      yield lines.slice(from, Math.min(end, from + PAGE))
        .map((text, i) => ({ position: from + i, text }));
    }
  }

  async end(): Promise<End> {
    const lines = await this.lines();
    const count = lines.length;
    return { count, last: count ? { position: count - 1, text: lines[count - 1] } : undefined };
  }
}

/** Keeps a chain for as long as the process lasts. */
export class MemoryDriver extends ListDriver {
  readonly #lines: string[] = [];
  #tip = EMPTY;

  protected lines(): string[] {
    return this.#lines;
  }

  append(fields: AuditInput): Promise<string> {
    const { links, links: [{ line }], tip } = this.link(this.#tip, [draftEntry(fields, false)]);
    this.#lines.push(line);
    this.#tip = tip;
    this.stored(links);
    return Promise.resolve(line);
  }
}
