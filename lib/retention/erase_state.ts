// Finds and removes the state that an erasure covers. It knows the tables only by their declarations.
import type { Ledger } from "../audit/ledger.ts";
import { type Address, isPart, type Part, rawAddress, type Stored } from "../store/address.ts";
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

/** The records that an erasure removes or changes. */
export class StateErasure {
  /** The requests that must be cancelled first. */
  readonly open: Set<string> = new Set();
  /** The ids of the selected calls that are under way. They store their data when they end. */
  readonly running: Set<string> = new Set();
  /** How many records are selected, apart from the rows of indexes. */
  count = 0;
  /** How many other records name the selected actor. */
  mentions = 0;
  readonly #ledger: Ledger;
  readonly #tables: readonly Table[];
  readonly #selection: Selection;
  readonly #ids: Set<string>;
  /** By the id of a record's address. */
  readonly #selected = new Map<string, Pick<Row, "table" | "at">>();

  /** `ids` gets those of the calls and requests whose entries are selected, before {@linkcode find} is called. */
  constructor(ledger: Ledger, tables: readonly Table[], selection: Selection, ids: Set<string>) {
    this.#ledger = ledger;
    this.#tables = tables.filter((table) => table.erase !== "keep" && table !== expiryIndex);
    this.#selection = selection;
    this.#ids = ids;
  }

  /** Notes which calls and requests hold the selected text in their state, where the log may have masked it. */
  async findText(): Promise<void> {
    const selection = this.#selection;
    if (selection.selector.contains === undefined) return;
    for await (const row of this.#scan(this.#tables.filter(({ contents }) => contents))) {
      const { ids, data } = this.#contents(row);
      if (selection.holdsText(data)) { for (const id of ids) selection.idsWithText.add(id); }
    }
  }

  /** Reads the state, and changes nothing. It can be called again, to find what has been added since. */
  async find(): Promise<void> {
    this.running.clear();
    this.mentions = 0;
    /** The calls and requests that the admin may know of. */
    const reached = new Set<string>();
    // A record that is part of another comes after it.
    for await (
      const row of this.#scan(this.#tables.toSorted((a, b) => +!!a.partOf - +!!b.partOf))
    ) {
      const { table, at, record } = row;
      const { ids, data, about, isRunning, openRequest } = this.#contents(row);
      const match = this.#match(row);
      if (!match) {
        const isReached = table.partOf
          ? reached.has(ids[0])
          : this.#selection.reaches({ owner: tenantOf(table, at, record), about });
        if (!isReached || this.#selection.selector.actorId === undefined) continue;
        for (const id of ids) reached.add(id);
        if (this.#selection.mentionsActor(data)) this.mentions++;
      } else if (isRunning) this.running.add(ids[0]);
      else if (!this.#selected.has(at.id)) {
        this.#selected.set(at.id, { table, at });
        if (table.contents) this.count++;
        if (match === "participant") continue;
        for (const id of ids) this.#ids.add(id);
        if (openRequest) this.open.add(openRequest);
      }
    }
  }

  /** Erases what was found. It can be cut off anywhere: each record goes before whatever leads to it. */
  async apply(lock: MaintenanceLock): Promise<void> {
    const { database, chain } = this.#ledger;
    const rows = [...this.#selected.values()];
    const erase = (row: Pick<Row, "table" | "at">): Promise<unknown> =>
      this.#ledger.commit(undefined, { plan: lock.fenced((tx) => this.#erase(tx, row)) });
    await inBatches(rows.filter(({ table }) => table.partOf), erase);
    await inBatches(rows.filter(({ table }) => !table.partOf), erase);

    // A row of the expiry index repeats its record's key, which can hold data, and outlives the record.
    const { names } = this.#selection;
    await updateEach<{ id: string }>(database, chain, expiryIndex.range(), (row, { value }) => {
      if (
        !value || !(this.#selected.has(value.id) || names.some((name) => value.id.includes(name)))
      ) return undefined;
      return lock.fenced((tx) =>
        tx.snapshot(rawAddress(value.id)).version ? undefined : tx.delete(row)
      );
    });
  }

  /** Judges a record again as its commit finds it, since it may be someone else's by now. */
  #erase(tx: Transaction, { table, at }: Pick<Row, "table" | "at">): void {
    const record = tx.peek(at);
    const match = record && this.#match({ table, at, record });
    if (!match || this.#contents({ table, at, record }).isRunning) return;
    if (match === "participant") {
      table.eraseParticipant!(tx, at, record, this.#selection.selector.actorId!);
    } else if (typeof table.erase === "function") table.erase(tx, at, record);
    else tx.delete(at);
  }

  #match(row: Row): Match | undefined {
    const { table, at, record } = row;
    const { ids, conversation, ...contents } = this.#contents(row);
    if (table.partOf) {
      return this.#ids.has(ids[0]) && !this.running.has(ids[0]) ? "whole" : undefined;
    }
    const selection = this.#selection;
    // A conversation that is not itself erased is still told that its request was cancelled.
    const links = this.#selected.has(at.id) ? ids : ids.filter((id) => !this.open.has(id));
    const subject: Subject = {
      ...contents,
      owner: tenantOf(table, at, record),
      people: table.people === "nobody" ? [] : table.people(table.keyOf(at), record),
      isIn: ({ agent, id }) => isPart(conversation?.agent, agent) && isPart(conversation?.id, id),
      isLinkedToText: links.some((id) => selection.idsWithText.has(id)),
    };
    if (selection.reaches(subject) && links.some((id) => this.#ids.has(id))) return "whole";
    return selection.matchRecord(subject);
  }

  #contents({ table, at, record }: Row): Omit<Contents, "ids"> & { ids: string[] } {
    const key = table.keyOf(at);
    const contents = table.contents?.(key, record, this.#ledger.now()) ?? {};
    const ids = table.partOf ? [String(table.partOf(key, record))] : contents.ids ?? [];
    return { ...contents, ids: ids.filter((id) => id !== undefined) };
  }

  /** This app's records in some tables. One that needs another HMAC key is an error. */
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

function tenantOf({ tenant = OPERATOR, keyOf }: Table, at: Address, record: Stored): Part {
  return typeof tenant === "function" ? tenant(keyOf(at), record) : tenant;
}
