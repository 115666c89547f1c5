import { closeSync, fstatSync, ftruncateSync, openSync } from "node:fs";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { GovernanceError } from "../errors.ts";
import { withLock } from "../runtime/file_lock.ts";
import { exists, syncData, syncFolder, withFile, writeAll } from "../runtime/files.ts";
import { isLocked, refuseFileOnDeploy } from "../runtime/kv.ts";
import { backOff, DEFAULT_DEADLINE_MS, unavailable } from "../runtime/time.ts";
import { type Job, type LateOptions, Queue } from "../store/queue.ts";
import { brokenEnd, type Draft, draftEntry, EMPTY, type Tip } from "./chain.ts";
import { LogDriver } from "./driver.ts";
import { type AuditInput, upkeep } from "./entry.ts";
import { endsLine, type LastLine, lastLine, type Mark, readLines, TOP } from "./file_lines.ts";
import type { Keyring } from "./keyring.ts";
import { parseLine, type Unreadable } from "./line.ts";
import { PRUNE_TOOL } from "./removal_records.ts";
import type { BlobCache, End, Row } from "./rows.ts";

const MAX_BATCH_BYTES = 16 * 1024 * 1024;

/** Keeps a chain in a JSONL file. */
export class FileDriver extends LogDriver {
  readonly cache: BlobCache;
  override readonly path: string;
  readonly #deadlineMs: number;
  readonly #queue: Queue<Draft | undefined>;
  #isHealthy = false;
  /** The end of this writer's last write. The file may grow past it, but must never be shorter. */
  #written = EMPTY;
  /**
   * Offsets that earlier reads passed, in order, so that a later read can start near its first
   * entry.
   */
  #marks: Mark[] = [];
  #loose?: { version: string; lines: string[] };

  constructor(keyring: Keyring, path: string, deadlineMs: number = DEFAULT_DEADLINE_MS) {
    super(keyring);
    this.path = path;
    this.#deadlineMs = deadlineMs;
    this.#queue = new Queue(deadlineMs, () => this.#step());
    this.cache = folderCache(`${path}.proofs`);
  }

  append(fields: AuditInput, options?: LateOptions): Promise<string> {
    return this.#queue.push(draftEntry(fields, false), options);
  }

  override ready(): Promise<unknown> | undefined {
    return this.#isHealthy ? undefined : this.#queue.push(undefined);
  }

  async *rows(from: number, to: number): AsyncGenerator<Row[]> {
    if (!exists(this.path)) return;
    const fd = openSync(this.path, "r");
    try {
      const size = await this.#settledSize(fd);
      if (from === 0 && to === Infinity) this.#marks = [];
      const marks = this.#marks;
      const start = marks.findLast((mark) => mark.position <= from && mark.offset < size) ?? TOP;
      for await (const [mark, rows] of readLines(fd, start, size)) {
        if (mark.position >= to) return;
        if (mark.offset > (marks.at(-1)?.offset ?? 0) + 65_536) marks.push(mark);
        yield rows.filter(({ position }) => position >= from && position < to);
      }
    } finally {
      closeSync(fd);
    }
  }

  async looseRemovalRecords(): Promise<string[]> {
    if (!exists(this.path)) return [];
    return await withFile(this.path, "r", async (fd) => {
      const { size, ino } = fstatSync(fd);
      if (this.#loose?.version === `${ino} ${size}`) return this.#loose.lines;
      const lines: string[] = [];
      for await (const [, rows] of readLines(fd, TOP, size, (line) => lines.push(line))) {
        for (const { text } of rows) if (text?.includes(`"${PRUNE_TOOL}"`)) lines.push(text);
      }
      this.#loose = { version: `${ino} ${size}`, lines };
      return lines;
    });
  }

  async end(): Promise<End> {
    if (!exists(this.path)) return { count: 0 };
    const text = await withFile(
      this.path,
      "r",
      async (fd) => lastLine(fd, await this.#settledSize(fd))?.text,
    );
    const parsed = parseLine(text);
    if (parsed.header && Number.isSafeInteger(parsed.header.seq)) {
      return { count: parsed.header.seq + 1, last: { position: parsed.header.seq, text } };
    }
    let last;
    for await (const page of this.rows(this.#marks.at(-1)?.position ?? 0, Infinity)) {
      last = page.at(-1) ?? last;
    }
    return { count: last ? last.position + 1 : 0, last };
  }

  override async close(): Promise<void> {
    await this.#queue.close();
  }

  /**
   * The file's size between two appends, so that a reader never mistakes an append in progress for
   * a torn line.
   */
  async #settledSize(fd: number): Promise<number> {
    // Take the lock only when needed, because a stream of readers would block the writer.
    const unlocked = fstatSync(fd).size;
    if (endsLine(fd, unlocked)) return unlocked;
    return await withLock(this.path, "shared", this.#deadlineMs, () => fstatSync(fd).size)
      .catch((error) => Promise.reject(unavailable(error)));
  }

  /**
   * Writes the next batch. The file is reopened each time, so that a file which was moved away is
   * not written to.
   */
  async #step(): Promise<void> {
    let jobs = this.#queue.jobs;
    try {
      if (this.#written === EMPTY) refuseFileOnDeploy(this.path);
      await withFile(
        this.path,
        "a+",
        (fd) =>
          withLock(this.path, "exclusive", this.#deadlineMs / 3, () => {
            jobs = this.#nextBatch();
            return this.#appendTo(fd, jobs.flatMap((job) => job.work ?? []));
          }),
      );
      this.#isHealthy = true;
      for (const job of jobs) this.#queue.succeed(job, job.work?.line);
    } catch (error) {
      this.#queue.fault = error;
      if (isLocked(error)) return;
      this.#isHealthy = false;
      // An entry for something that has already happened is retried. Any other job fails at once.
      const isRetried = (job: Job<unknown>): boolean =>
        !!job.persist && !(error instanceof GovernanceError);
      for (const job of jobs) if (!isRetried(job)) this.#queue.fail(job, unavailable(error));
      if (jobs.some(isRetried)) await backOff(8, 250);
    }
  }

  #nextBatch(): Job<Draft | undefined>[] {
    let room = MAX_BATCH_BYTES;
    return this.#queue.jobs.filter((job) => {
      if (job.isDone || room <= 0) return false;
      room -= job.work?.bytes ?? 0;
      return true;
    });
  }

  async #appendTo(fd: number, drafts: Draft[]): Promise<void> {
    let { size } = fstatSync(fd);
    let last = lastLine(fd, size);
    const torn = last && isTorn(last) ? last : undefined;
    if (torn) last = lastLine(fd, size = torn.offset);
    const tip = this.#checked(last ? await this.tipAfter(last.text) : EMPTY);
    if (torn) {
      // No caller was told that the torn line was stored. It moves into an entry, as evidence.
      const repair = upkeep("damper.repair", { offset: torn.offset, torn: torn.text });
      drafts = [draftEntry(repair, false), ...drafts];
      await this.#truncate(fd, size);
    }
    if (!drafts.length) return;
    const next = this.link(tip, drafts);
    const lines = next.links.map(({ line }) => `${line}\n`).join("");
    try {
      writeAll(fd, last?.unfinished ? `\n${lines}` : lines);
      await syncData(fd);
      if (size === 0) await syncFolder(dirname(this.path));
    } catch (error) {
      await this.#truncate(fd, size);
      throw error;
    }
    this.#written = next.tip;
    this.stored(next.links);
  }

  /** Windows cannot truncate a file through a handle that appends, so this opens a second one. */
  #truncate(appending: number, size: number): Promise<void> {
    const inode = (fd: number): bigint => fstatSync(fd, { bigint: true }).ino;
    return withFile(this.path, "r+", (fd) => {
      if (inode(fd) !== inode(appending)) {
        throw new Error(`${this.path} was replaced during a write`);
      }
      ftruncateSync(fd, size);
    });
  }

  #checked(tip: Tip): Tip {
    const { count, hash } = this.#written;
    if (tip.count > count || tip.hash === hash) return tip;
    throw brokenEnd(`seq ${count - 1}, which this process wrote, is gone or changed`);
  }
}

/**
 * Whether the last line is a partly written entry. It must start like an entry, so that no other
 * kind of file is ever truncated.
 */
function isTorn({ text, unfinished }: LastLine): boolean {
  const isOurs = /^(?:\{"|\{$|\0+$)/.test(text) && !text.includes("\r");
  return unfinished && isOurs && (parseLine(text) as Unreadable).code === "not_json";
}

function folderCache(folder: string): BlobCache {
  return {
    get: async (name) =>
      exists(`${folder}/${name}`) ? await readFile(`${folder}/${name}`) : undefined,
    async set(name, value) {
      const partial = `${folder}/.${crypto.randomUUID()}`;
      await mkdir(folder, { recursive: true, mode: 0o700 });
      await writeFile(partial, value);
      await rename(partial, `${folder}/${name}`);
    },
  };
}
