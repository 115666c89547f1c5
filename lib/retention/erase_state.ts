// Finds and removes the state that an erasure covers. It knows the tables only by their declarations.
import type { Ledger } from "../audit/ledger.ts";
import { type Address, isPart, rawAddress, type Stored } from "../store/address.ts";
import { inBatches, updateEach } from "../store/bulk.ts";
import type { MaintenanceLock } from "../store/maintenance_lock.ts";
import { expiryIndex } from "../store/sweeper.ts";
import { type Contents, OPERATOR, type Table } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";
import type { Match, Selection, Subject } from "./selection.ts";

/** One record, with its table. */
interface Row {
  table: Table;
  at: Address;
  record: Stored;
}

type RowContents = Omit<Contents, "ids"> & { ids: string[] };

/** A selected record. Those with the same `id` belong to one call or request. */
interface Selected extends Pick<Row, "table" | "at"> {
  id: string;
}

/** The records that an erasure removes or changes. */
export class StateErasure {
  /** The open approval requests, which must be cancelled before they are erased. */
  readonly open: Set<string> = new Set();
  /**
   * For each table, how many selected records belong to a running call. A call has at most one
   * record in each table.
   */
  readonly running: Map<Table, number> = new Map();
  /** How many records are selected, apart from the rows of indexes. */
  count = 0;
  /** How many other records name the selected actor. */
  mentions = 0;
  readonly #ledger: Ledger;
  readonly #tables: readonly Table[];
  readonly #selection: Selection;
  readonly #ids: Set<string>;
  readonly #runningIds = new Set<string>();
  /** The selected records, by the id of their address. */
  readonly #selected = new Map<string, Selected>();
  /** The calls and requests whose own state holds the selected text. */
  readonly #withText = new Set<string>();

  /**
   * @param ids The ids of the calls and requests whose entries are selected. Fill it before calling
   * {@linkcode find}.
   */
  constructor(ledger: Ledger, tables: readonly Table[], selection: Selection, ids: Set<string>) {
    this.#ledger = ledger;
    this.#tables = tables.filter((table) => table.erase !== "keep" && table !== expiryIndex);
    this.#selection = selection;
    this.#ids = ids;
  }

  /** Notes which calls and requests hold the selected text in their state, where the log may have masked it. */
  async findText(): Promise<void> {
    const selection = this.#selection;
    if (!selection.isByText) return;
    for await (const row of this.#scan(this.#tables.filter(({ contents }) => contents))) {
      const { ids, data } = this.#contents(row);
      for (const id of selection.holdsText(data) ? ids : []) {
        selection.idsWithText.add(id);
        this.#withText.add(id);
      }
    }
  }

  /**
   * Whether a call's or request's state may be the only way to find its entries. If so, it is
   * erased last.
   */
  leadsToEntries(id: string): boolean {
    return this.#selection.selectsRecords && this.#withText.has(id);
  }

  /** Reads the state, and changes nothing. It can be called again, to find what has been added since. */
  async find(): Promise<void> {
    const { ofMentions } = this.#selection;
    this.running.clear();
    this.#runningIds.clear();
    this.mentions = 0;
    /** The calls and requests that the admin is allowed to know about. */
    const reached = new Set<string>();
    // Scan dependent tables last, after the records that they belong to have been matched.
    const tables = this.#tables.toSorted((a, b) => +!!a.partOf - +!!b.partOf);
    for await (const row of this.#scan(tables)) {
      const { table, at } = row;
      const contents = this.#contents(row);
      const { ids, data, isRunning, openRequest } = contents;
      const match = this.#match(row, contents);
      if (!match) {
        if (!ofMentions) continue;
        // Setting `isLinkedToText` skips the text test. This only asks whether an erasure by
        // `mentions` would be allowed to touch the record.
        const isReached = table.partOf
          ? reached.has(ids[0])
          : ofMentions.matchRecord({ ...this.#subject(row, contents), isLinkedToText: true });
        if (!isReached) continue;
        if (!table.partOf) { for (const id of ids) reached.add(id); }
        if (ofMentions.holdsText(data)) this.mentions++;
      } else if (isRunning) {
        this.#runningIds.add(ids[0]);
        this.running.set(table, (this.running.get(table) ?? 0) + 1);
      } else if (!this.#selected.has(at.id)) {
        this.#selected.set(at.id, { table, at, id: ids[0] ?? at.id });
        if (table.contents) this.count++;
        if (match === "participant") continue;
        for (const id of ids) this.#ids.add(id);
        if (openRequest) this.open.add(openRequest);
      }
    }
  }

  /**
   * Erases the records of the calls and requests that pass `filter`. All records of one call are
   * erased in one commit, so an interrupted erasure leaves no record that cannot be found again.
   */
  async apply(lock: MaintenanceLock, filter: (id: string) => boolean): Promise<void> {
    const rows = [...this.#selected.values()].filter(({ id }) => filter(id));
    await inBatches(Map.groupBy(rows, ({ id }) => id).values(), (group) => {
      const plan = lock.fenced((tx) => group.forEach((row) => this.#erase(tx, row)));
      return this.#ledger.commit(undefined, { plan });
    });
  }

  /**
   * Deletes every row of the expiry index whose record is gone. A row repeats its record's KV key,
   * which can hold personal data. Without the record, there is no way to tell whose data that is.
   */
  async dropOrphans(lock: MaintenanceLock): Promise<void> {
    const { database, records, chain } = this.#ledger;
    await updateEach<{ id: string }>(
      database,
      chain,
      expiryIndex.range(),
      async (row, { value }) => {
        const at = value && rawAddress(value.id);
        if (!at || (await records.snapshot(at)).version) return undefined;
        return lock.fenced((tx) => tx.snapshot(at).version ? undefined : tx.delete(row));
      },
    );
  }

  /** Matches a record again in the transaction, because it may belong to someone else by now. */
  #erase(tx: Transaction, { table, at }: Selected): void {
    const record = tx.peek(at);
    if (!record) return;
    const row = { table, at, record };
    const contents = this.#contents(row);
    const match = this.#match(row, contents);
    if (!match || contents.isRunning) return;
    if (match === "participant") {
      table.eraseParticipant!(tx, at, record, this.#selection.selector.actorId!);
    } else if (typeof table.erase === "function") table.erase(tx, at, record);
    else tx.delete(at);
  }

  #match(row: Row, contents: RowContents): Match | undefined {
    const [selection, { ids }] = [this.#selection, contents];
    if (row.table.partOf) {
      return this.#ids.has(ids[0]) && !this.#runningIds.has(ids[0]) ? "whole" : undefined;
    }
    // Keep the notice that tells a conversation of the cancellation, unless the conversation is
    // erased too.
    const links = this.#selected.has(row.at.id) ? ids : ids.filter((id) => !this.open.has(id));
    const subject = this.#subject(row, contents);
    const isReached = contents.isUnclaimed || selection.reaches(subject);
    if (isReached && links.some((id) => this.#ids.has(id))) return "whole";
    subject.isLinkedToText = links.some((id) => selection.idsWithText.has(id));
    return selection.matchRecord(subject);
  }

  #subject(
    { table, at, record }: Row,
    { conversation, about, participants, data }: RowContents,
  ): Subject {
    const [key, { tenant = OPERATOR, people }] = [table.keyOf(at), table];
    return {
      about,
      participants,
      data,
      owner: typeof tenant === "function" ? tenant(key, record) : tenant,
      people: typeof people === "function" ? people(key, record) : [],
      isIn: ({ agent, id }) => isPart(conversation?.agent, agent) && isPart(conversation?.id, id),
    };
  }

  #contents({ table, at, record }: Row): RowContents {
    const key = table.keyOf(at);
    const contents = table.contents?.(key, record, this.#ledger.now()) ?? {};
    const ids = table.partOf ? [String(table.partOf(key, record))] : contents.ids ?? [];
    return { ...contents, ids: ids.filter((id) => id !== undefined) };
  }

  /** Lists this app's records in some tables. Throws if a record needs another HMAC key. */
  async *#scan(tables: readonly Table[]): AsyncGenerator<Row> {
    const { records, chain } = this.#ledger;
    for (const table of tables) {
      for await (const [at, found] of records.scan(table.range(), 500)) {
        if ((found.chain ?? chain) !== chain) continue;
        if (found.value) yield { table, at: table.at(table.keyOf(at)), record: found.value };
        else if (found.problem === "needs_key") throw found.error;
      }
    }
  }
}
