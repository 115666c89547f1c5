import { deadline } from "../runtime/time.ts";
import type { Database } from "../store/database.ts";
import type { GroupCommit } from "../store/group_commit.ts";
import type { LateOptions } from "../store/queue.ts";
import { after, type Commit, type Item, type KeyRange, type Store } from "../store/store.ts";
import type { Plan } from "../store/transaction.ts";
import type { Sequence } from "../store/work.ts";
import { AppKey } from "./app_key.ts";
import { brokenEnd, draftEntry, EMPTY, type Tip } from "./chain.ts";
import type { Membership } from "./directory.ts";
import { LogDriver } from "./driver.ts";
import type { AuditInput } from "./entry.ts";
import type { Keyring } from "./keyring.ts";
import { type EndVersions, endVersions, KvLayout, type StagedDraft } from "./kv_layout.ts";
import type { Listeners } from "./listeners.ts";
import type { BlobCache, End, Row, RowOptions } from "./rows.ts";

const MAX_PAGE = 500;
/** The target size of a page of entries. */
const PAGE_BYTES = 4 * 1024 * 1024;

/** What a chain shares with its app's default chain. */
interface SharedWithApp {
  membership?: Membership;
  listeners?: Listeners;
  appKey?: AppKey;
}

/** Keeps a chain in a database, where any number of isolates can append to it. */
export class KvDriver extends LogDriver implements Sequence<StagedDraft> {
  override readonly chain: string;
  readonly database: Database;
  readonly layout: KvLayout;
  readonly cache: BlobCache;
  readonly appKey: AppKey;
  isStale = true;
  /** Set for a tenant's chain, which shares the default chain's state. */
  readonly #membership?: Membership;
  readonly #staging = new Set<Promise<unknown>>();
  #hasWritten = false;
  #lane?: GroupCommit;
  #tip: Tip = EMPTY;
  /** When `#tip` was last read or written. */
  #knownAt = 0;
  #versions: EndVersions = { last: null, head: null };

  constructor(
    database: Database,
    keyring: Keyring,
    chain: string,
    { membership, listeners, appKey }: SharedWithApp = {},
  ) {
    super(keyring, listeners);
    this.state = { database, chain };
    const { connection } = this.database = database;
    const layout = this.layout = new KvLayout(connection, this.chain = chain);
    this.appKey = appKey ?? new AppKey(database.records, keyring, chain);
    this.#membership = membership;
    this.cache = {
      get: async (name) => (await connection.get(layout.key("proof", name))).value,
      set: (name, value) => connection.write([{ key: layout.key("proof", name), value }]),
    };
  }

  /** The writer that takes this chain's next work. */
  get writer(): GroupCommit {
    const { database } = this;
    return this.#membership ? this.#lane = database.laneFor(this, this.#lane) : database.writer;
  }

  async append(fields: AuditInput, options: LateOptions & { plan?: Plan } = {}): Promise<string> {
    let stored!: string;
    await this.commit(fields, options.plan, options, (line) => stored = line);
    return stored;
  }

  /** Stores an entry and a change of state in one commit, or gives the plan's veto. */
  commit<Veto>(
    fields: AuditInput,
    plan: Plan<Veto> | undefined,
    options: LateOptions,
    onLine?: (line: string) => void,
  ): Promise<Veto | undefined> {
    const membership = this.#membership;
    if (membership) plan = membership.extend(plan, fields.tenantId);
    if (!this.#hasWritten) {
      const own = plan;
      plan = (tx) => (this.appKey.record(tx, !this.#tip.count), own?.(tx));
    }
    const write = (item: StagedDraft): Promise<Veto | undefined> => {
      const work = { chain: this.appKey.app, sequence: this, item, plan };
      if (membership && this.database.contention.doubts(this.#knownAt)) this.isStale = true;
      const written = this.writer.write(work, options);
      return !onLine && !membership ? written : written.then((veto) => {
        if (!item.line) return veto;
        membership?.stored(fields.tenantId);
        onLine?.(item.line);
      });
    };
    const item = this.#stage(fields, options.persist);
    if (!(item instanceof Promise)) return write(item);
    return item.then(async (staged) => {
      const veto = await write(staged);
      if (veto !== undefined) await this.database.records.unstage(staged);
      return veto;
    });
  }

  override ready(): Promise<unknown> | undefined {
    return this.writer.ready(this);
  }

  async *rows(from: number, to: number, options?: RowOptions): AsyncGenerator<Row[]> {
    const { layout } = this;
    const read = (range: KeyRange, limit: number): Promise<Item[]> => {
      const page = layout.connection.retry((store) => store.list(range, limit));
      page.catch(() => {});
      return page;
    };
    if (from >= to) return;
    // A list of many chains reads one entry from each, so those reads share their requests.
    if (options?.isLookUp && to === from + 1) {
      const [item] = await this.database.records.reads.get([layout.key("entry", from)]);
      return yield item.version === null ? [] : [await layout.toRow(item, options)];
    }
    const range = layout.range(from, to);
    let limit = Math.min(to - from, 100);
    let next: Promise<Item[]> | undefined = read(range, limit);
    try {
      while (next) {
        const page: Item[] = await next;
        const isFull = page.length === limit && page[limit - 1].key[3] !== to - 1;
        limit = nextLimit(page);
        // The next page is on its way while this one is checked.
        next = isFull ? read(after(page.at(-1)!.key, range), limit) : undefined;
        let rows: Row[] = [];
        for (const item of page) {
          const row = layout.toRow(item, options);
          if (!(row instanceof Promise)) rows.push(row);
          else {
            yield [...rows, await row];
            rows = [];
          }
        }
        yield rows;
      }
    } finally {
      await next?.catch(() => {});
    }
  }

  async end(): Promise<End> {
    const { layout } = this;
    const end = await layout.connection.retry((store) => layout.readEnd(store));
    const last = end.last && await layout.toRow(end.last, { cutLarge: true });
    const isNumbered = !last || (Number.isSafeInteger(last.position) && last.position >= 0);
    return {
      count: last && isNumbered ? last.position + 1 : 0,
      last,
      checkHead: (verified) =>
        isNumbered ? layout.checkHead(end, verified, this.keyring) : {
          at: verified.count,
          kind: "end",
          reason: "a KV key among the entries is not a sequence number",
        },
    };
  }

  override async close(): Promise<void> {
    await deadline(Promise.allSettled(this.#staging), this.layout.connection.deadlineMs).catch(
      () => {},
    );
  }

  async readEnd(store: Store): Promise<() => void> {
    const known = this.#tip;
    const [end, appKey] = await Promise.all([
      this.layout.readEnd(store),
      this.#hasWritten ? undefined : this.appKey.load(),
    ]);
    // Skip the check of the app's HMAC key if an operator is deliberately adopting a new one.
    if (!end.last && !this.adopted) await this.appKey.require(appKey);
    const last = end.last && await this.layout.toRow(end.last);
    const tip = last ? await this.tipAfter(last.text) : EMPTY;
    const actual = { count: tip.count, hash: tip.hash, keyId: tip.key.id };
    const fault = this.layout.checkHead(end, actual, this.keyring);
    if (fault) throw brokenEnd(fault.reason, this.chain);
    if (last && last.position !== tip.count - 1) {
      throw brokenEnd("the last entry is misplaced", this.chain);
    }
    if (tip.count <= known.count && tip.hash !== known.hash) {
      throw brokenEnd(
        `seq ${known.count - 1}, which this process saw, is gone or changed`,
        this.chain,
      );
    }
    if (this.#membership && known.count) this.database.contention.record(tip.count > known.count);
    return () => this.#moveTo(tip, endVersions(end));
  }

  extend(commit: Commit, drafts: StagedDraft[]): (version: string) => void {
    const { links, tip } = this.link(this.#tip, drafts);
    this.layout.addEntries(commit, links);
    this.layout.addHead(commit, links[0].seq, tip, this.#versions);
    return (version) => {
      this.#moveTo(tip, { last: version, head: version });
      this.#hasWritten = true;
      this.stored(links);
    };
  }

  #moveTo(tip: Tip, versions: EndVersions): void {
    this.#tip = tip;
    this.#versions = versions;
    this.#knownAt = performance.now();
    this.isStale = false;
  }

  #stage(fields: AuditInput, persist?: boolean): StagedDraft | Promise<StagedDraft> {
    const staged = this.layout.stage(draftEntry(fields, true), persist);
    if (!(staged instanceof Promise)) return staged;
    this.#staging.add(staged);
    return staged.finally(() => this.#staging.delete(staged));
  }
}

/** The size of the next page. Large entries get smaller pages, so that memory stays bounded. */
function nextLimit(page: Item[]): number {
  const bytes = page.reduce((sum, { value }) => sum + (value?.length ?? 0), 1);
  return Math.max(1, Math.min(MAX_PAGE, Math.floor(PAGE_BYTES * page.length / bytes)));
}
