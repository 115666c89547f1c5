import { dirname } from "node:path";
import { exists, refuseFileOnDeploy } from "../kv/open.ts";
import { type Job, type LateOptions, Queue } from "../kv/queue.ts";
import { DEFAULT_DEADLINE_MS, unavailable, within } from "../kv/time.ts";
import { writeAll } from "../values/bytes.ts";
import { checkOptions } from "../values/options.ts";
import { brokenEnd, type Draft, draftOf, EMPTY, link, type Tip } from "./chain.ts";
import { type AuditInput, upkeep } from "./entry.ts";
import { endsLine, type LastLine, lastLine, type Mark, readLines, TOP } from "./file_lines.ts";
import { type HmacKey, Keyring } from "./keyring.ts";
import { parseLine } from "./line.ts";
import { AuditLog, type End, type Row, type Shelf } from "./log.ts";

const MAX_BATCH_BYTES = 16 * 1024 * 1024;

/** Options of {@linkcode HashChainAuditLog}. */
export interface HashChainAuditLogOptions {
  /** The JSONL file. The first append creates it, for its owner alone. */
  path: string;
  /** Chains with HMAC-SHA256 in place of SHA-256. */
  hmacKey?: HmacKey;
  /** How long an append may wait. 10 seconds by default. */
  deadlineMs?: number;
}

/** A chain in a JSONL file, synced before an append returns, and locked against other processes. */
export class HashChainAuditLog extends AuditLog {
  /** @internal */
  readonly shelf: Shelf;
  readonly #path: string;
  readonly #deadlineMs: number;
  readonly #queue: Queue<Draft | undefined>;
  #isSound = false;
  /** What this writer last wrote. The file may grow past it, but never fall short of it. */
  #written = EMPTY;
  /** Places that earlier reads passed, in order. */
  #marks: Mark[] = [];

  /** Opens nothing until first use. */
  constructor(options: HashChainAuditLogOptions) {
    const rules = { path: "text!", hmacKey: "any", deadlineMs: "positive" } as const;
    checkOptions("HashChainAuditLog", options, rules);
    super(Keyring.of(options));
    this.#path = options.path;
    this.#deadlineMs = options.deadlineMs ?? DEFAULT_DEADLINE_MS;
    this.#queue = new Queue(this.#deadlineMs, () => this.#step());
    this.shelf = folderShelf(`${options.path}.proofs`);
  }

  /** @internal */
  write(fields: AuditInput, options?: LateOptions): Promise<string> {
    return this.#queue.push(draftOf(fields, this.keyring.current.id), options);
  }

  /** @internal */
  override ready(): Promise<unknown> | undefined {
    return this.#isSound ? undefined : this.#queue.push(undefined);
  }

  /** @internal */
  async *rows(from: number, to: number): AsyncGenerator<Row[]> {
    if (!exists(this.#path)) return;
    using file = Deno.openSync(this.#path);
    const size = await this.#settledSize(file);
    if (from === 0 && to === Infinity) this.#marks = [];
    const marks = this.#marks;
    const start = marks.findLast((mark) => mark.position <= from && mark.offset < size) ?? TOP;
    for await (const [mark, rows] of readLines(file, start, size)) {
      if (mark.position >= to) return;
      if (mark.offset > (marks.at(-1)?.offset ?? 0) + 65_536) marks.push(mark);
      yield rows.filter(({ position }) => position >= from && position < to);
    }
  }

  /** @internal */
  async end(): Promise<End> {
    if (!exists(this.#path)) return { count: 0 };
    using file = Deno.openSync(this.#path);
    const text = lastLine(file, await this.#settledSize(file))?.text;
    const parsed = parseLine(text);
    if (typeof parsed === "object" && Number.isSafeInteger(parsed.entry.seq)) {
      return { count: parsed.entry.seq + 1, last: { position: parsed.entry.seq, text } };
    }
    let last;
    for await (const page of this.rows(this.#marks.at(-1)?.position ?? 0, Infinity)) {
      last = page.at(-1) ?? last;
    }
    return { count: last ? last.position + 1 : 0, last };
  }

  /** Finishes the appends that wait. */
  override async close(): Promise<void> {
    await this.#queue.close();
    await super.close();
  }

  /** The size between two appends, so that a reader never takes one in progress for a torn line. */
  async #settledSize(file: Deno.FsFile): Promise<number> {
    // The lock is taken only if need be, since a stream of readers would keep the writer out.
    const unlocked = file.statSync().size;
    if (endsLine(file, unlocked)) return unlocked;
    await within(this.#deadlineMs, file.lock(false)).catch((error) => {
      throw unavailable(error);
    });
    const { size } = file.statSync();
    file.unlockSync();
    return size;
  }

  /** The file is opened anew each time, so that one which was moved away is not written to. */
  async #step(): Promise<void> {
    let jobs = this.#queue.jobs;
    try {
      if (this.#written === EMPTY) refuseFileOnDeploy(this.#path);
      const mode = { read: true, append: true, create: true, mode: 0o600 };
      using file = Deno.openSync(this.#path, mode);
      const isLocked = await within(this.#deadlineMs, file.lock(true)).then(() => true, (error) => {
        this.#queue.fault = error;
      });
      if (!isLocked) return;
      jobs = this.#nextBatch();
      await this.#appendTo(file, jobs.flatMap((job) => job.work ?? []));
      this.#isSound = true;
      for (const job of jobs) this.#queue.succeed(job, job.work?.line);
    } catch (error) {
      this.#isSound = false;
      for (const job of jobs) this.#queue.fail(job, unavailable(error));
    }
  }

  #nextBatch(): Job<Draft | undefined>[] {
    let room = MAX_BATCH_BYTES;
    return this.#queue.jobs.filter((job) => {
      if (job.done || room <= 0) return false;
      room -= job.work?.bytes ?? 0;
      return true;
    });
  }

  async #appendTo(file: Deno.FsFile, drafts: Draft[]): Promise<void> {
    const { current } = this.keyring;
    let { size } = file.statSync();
    let last = lastLine(file, size);
    const torn = last && isTorn(last) ? last : undefined;
    if (torn) last = lastLine(file, size = torn.offset);
    const tip = this.#checked(last ? this.tipAfter(last.text) : EMPTY);
    if (torn) {
      // No caller was told that the torn line was stored. It moves into an entry, as evidence.
      const repair = upkeep("damper.repair", { offset: torn.offset, torn: torn.text });
      drafts = [draftOf(repair, current.id), ...drafts];
      file.truncateSync(size);
    }
    if (!drafts.length) return;
    const next = link(tip, drafts, current);
    const lines = next.links.map(({ line }) => `${line}\n`).join("");
    try {
      writeAll(file, last?.unfinished ? `\n${lines}` : lines);
      await file.syncData();
      if (size === 0) await syncFolder(dirname(this.#path));
    } catch (error) {
      file.truncateSync(size);
      throw error;
    }
    this.#written = next.tip;
    this.stored(next.links);
  }

  #checked(tip: Tip): Tip {
    const { count, hash } = this.#written;
    if (tip.count > count || tip.hash === hash) return tip;
    throw brokenEnd(`seq ${count - 1}, which this process wrote, is gone or changed`);
  }
}

/** Only the start of one of our own lines counts, so that no other kind of file is ever cut. */
function isTorn({ text, unfinished }: LastLine): boolean {
  const isOurs = /^(?:\{"|\{$|\0+$)/.test(text) && !text.includes("\r");
  return unfinished && isOurs && parseLine(text) === "is not JSON";
}

/** A new file is durable only once its folder is. Windows, or a narrow permission, may not allow it. */
async function syncFolder(path: string): Promise<void> {
  const mayRead = Deno.permissions.querySync({ name: "read", path }).state === "granted";
  if (!mayRead || Deno.build.os === "windows") return;
  using folder = await Deno.open(path);
  await folder.sync();
}

function folderShelf(folder: string): Shelf {
  return {
    get: async (name) =>
      exists(`${folder}/${name}`) ? await Deno.readFile(`${folder}/${name}`) : undefined,
    async set(name, value) {
      const partial = `${folder}/.${crypto.randomUUID()}`;
      await Deno.mkdir(folder, { recursive: true, mode: 0o700 });
      await Deno.writeFile(partial, value);
      await Deno.rename(partial, `${folder}/${name}`);
    },
  };
}
