// One side of the proxy: the client or the server, with one message on each line.
import { Buffer } from "node:buffer";
import type { Readable, Writable } from "node:stream";
import { type Fields, idKey, type Message } from "./messages.ts";

/** A longer message ends the connection, as its request can then never be answered. */
const MAX_MESSAGE_BYTES = 32 * 1024 * 1024;
const NEWLINE = 10;

/** Reads and writes one side's messages, and knows which requests that side has yet to answer. */
export class Peer {
  readonly name: "client" | "server";
  readonly #input: Readable;
  readonly #output: Writable;
  readonly #awaited = new Map<string, (response: Message | Error) => void>();
  #ended?: Error;

  constructor(name: Peer["name"], input: Readable, output: Writable) {
    this.name = name;
    this.#input = input;
    this.#output = output;
    // A side that cannot be written to has gone.
    output.on("error", () => input.destroy());
  }

  /**
   * Calls `onLine` with each line until the input ends. Pauses while `destination` is not reading.
   */
  read(destination: Peer, onLine: (line: string) => void): Promise<void> {
    const [input, output] = [this.#input, destination.#output];
    let parts: Buffer[] = [], size = 0;
    return new Promise((resolve, reject) => {
      input.on("data", (chunk: Buffer) => {
        for (let start = 0; start < chunk.length;) {
          const end = chunk.indexOf(NEWLINE, start);
          const part = chunk.subarray(start, end < 0 ? undefined : end);
          start += part.length + 1;
          if ((size += part.length) > MAX_MESSAGE_BYTES) {
            const limit = `${MAX_MESSAGE_BYTES / 2 ** 20} MiB`;
            reject(new Error(`The ${this.name} sent a message of over ${limit}.`));
            return input.destroy();
          }
          parts.push(part);
          if (end < 0) break;
          const line = Buffer.concat(parts).toString();
          [parts, size] = [[], 0];
          if (line.trim()) onLine(line);
        }
        if (output.writableNeedDrain) input.pause();
      });
      output.on("drain", () => input.resume());
      input.on("end", resolve).on("close", resolve).on("error", reject);
    });
  }

  send(message: Message | Message[]): void {
    if (this.#output.writable) this.#output.write(`${JSON.stringify(message)}\n`);
  }

  notify(method: string, params?: Fields): void {
    this.send({ jsonrpc: "2.0", method, params });
  }

  /** Sends a request. `onResponse` is called once, with an error if no response can come. */
  forward(request: Message, onResponse: (response: Message | Error) => void): void {
    if (this.#ended) return onResponse(this.#ended);
    this.#awaited.set(idKey(request.id), onResponse);
    this.send(request);
  }

  /** Sends a request, and gives its response. */
  exchange(request: Message): Promise<Message> {
    return new Promise((resolve, reject) =>
      this.forward(request, (answer) => answer instanceof Error ? reject(answer) : resolve(answer))
    );
  }

  /** Sends a request that the proxy itself makes, and cancels it when `signal` fires. */
  async request(method: string, params: Fields, signal: AbortSignal): Promise<Fields> {
    signal.throwIfAborted();
    const id = `damper-${crypto.randomUUID()}`;
    const cancel = (): void => {
      this.notify("notifications/cancelled", { requestId: id });
      this.settle(id, new Error(`The ${this.name} did not answer ${method} in time.`));
    };
    signal.addEventListener("abort", cancel);
    const { result, error } = await this.exchange({ jsonrpc: "2.0", id, method, params })
      .finally(() => signal.removeEventListener("abort", cancel));
    if (error) throw new Error(`The ${this.name} refused ${method}: ${error.message}`);
    return Object(result);
  }

  /** Whether the proxy is waiting for the response to the request `id`. */
  awaits(id: unknown): boolean {
    return this.#awaited.has(idKey(id));
  }

  /** Ends the wait for the request `id`. A response that nobody is waiting for is dropped. */
  settle(id: unknown, response: Message | Error): void {
    const onResponse = this.#awaited.get(idKey(id));
    this.#awaited.delete(idKey(id));
    onResponse?.(response);
  }

  /** Fails every request that this side has not answered, and all later ones. */
  end(reason: Error): void {
    this.#ended ??= reason;
    const waiting = [...this.#awaited.values()];
    this.#awaited.clear();
    for (const onResponse of waiting) onResponse(reason);
  }

  /** Resolves once all that was sent has left this process. */
  flush(): Promise<unknown> {
    return new Promise((resolve) => this.#output.write("", resolve));
  }
}
