// Runs queries through a `pg` pool. A query can be aborted. An error keeps only its name, its code
// and its message, with any password removed.
import { errorCode, errorMessage, withoutPasswords } from "../../values/thrown.ts";

/** The part of `pg`'s `Pool` that Damper uses. */
export interface Pool {
  /** Gives a connection. */
  connect(): Promise<unknown>;
  /** Adds a listener. */
  on(event: "error", listener: () => void): unknown;
  /** Removes a listener. */
  off(event: "error", listener: () => void): unknown;
}

interface PoolClient extends Omit<Pool, "connect"> {
  query(config: object): Promise<{ rows?: string[][] }>;
  release(isBroken?: boolean): void;
}

/** Runs one statement, and gives each row as a list of texts. */
export type Query = (text: string, values?: unknown[]) => Promise<string[][]>;

/** Returns every column as text, whatever type parsers the application has set. */
const AS_TEXT = { getTypeParser: () => String };
const ignore = (): void => {};

function safeError(cause: unknown): Error {
  const message = withoutPasswords(errorMessage(cause) || `${errorCode(cause)}`);
  const code = String(errorCode(cause) ?? "");
  return Object.assign(new Error(message), { code, name: (cause as Error)?.name });
}

/** Damper's use of a pool. */
export class Client {
  readonly #pool: Pool;
  readonly #busy = new Set<PoolClient>();
  /** Without a listener, an idle connection that breaks would end the process. */
  readonly #onError = (): void => {};

  constructor(pool: Pool) {
    this.#pool = pool;
    pool.on("error", this.#onError);
  }

  query: Query = (text, values) => this.withConnection((query) => query(text, values));

  /**
   * Runs `work` on one connection. If it throws, the connection is closed, so no transaction stays
   * open.
   */
  async withConnection<T>(work: (query: Query) => Promise<T>): Promise<T> {
    let client: PoolClient | undefined;
    try {
      const own = client = await this.#pool.connect() as PoolClient;
      own.on("error", ignore);
      this.#busy.add(own);
      const answer = await work(async (text, values) =>
        (await own.query({ text, values, rowMode: "array", types: AS_TEXT })).rows ?? []
      );
      own.off("error", ignore);
      if (this.#busy.delete(own)) own.release();
      return answer;
    } catch (error) {
      if (this.#busy.delete(client!)) client!.release(true);
      throw safeError(error);
    }
  }

  /** Closes the connections whose requests are under way. */
  abort(): void {
    for (const client of this.#busy) client.release(true);
    this.#busy.clear();
  }

  close(): void {
    this.abort();
    this.#pool.off("error", this.#onError);
  }
}
