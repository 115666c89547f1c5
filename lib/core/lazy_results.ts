// A handler can return work that has yet to happen, such as a generator or a stream. That work is part
// of the call, so it runs to its end before the outcome is recorded.
import { Buffer } from "node:buffer";
import { setImmediate } from "node:timers/promises";
import { abortable } from "../runtime/time.ts";
import { isPlainObject } from "../values/json.ts";
import { MAX_RESULT_BYTES } from "../values/plain.ts";

/** A stream that never ends must not fill the memory. */
const MAX_STREAM_BYTES = 8 * MAX_RESULT_BYTES;
/** A generator that never waits is paused this often, so that timeouts and other calls can run. */
const SLICE_MS = 10;

type Lazy = AsyncIterable<unknown> | IterableIterator<unknown>;
/** The part of a Node stream that is used here. */
type NodeStream = { readableObjectMode?: boolean; destroy?(): void };

/**
 * Whether a value is a stream or an iterator. Arrays, sets and maps are iterable too, but count as
 * data.
 */
function isLazy(value: unknown): value is Lazy {
  if (typeof value !== "object" || value === null) return false;
  try {
    return Symbol.asyncIterator in value ||
      (Symbol.iterator in value && "next" in value && typeof value.next === "function");
  } catch {
    // A revoked proxy, which the log shows as unreadable.
    return false;
  }
}

/**
 * Passes each value of `source` to `take`. If `source` is a generator, returns its return value.
 */
async function drain(
  source: Lazy,
  signal: AbortSignal | undefined,
  take: (value: unknown) => unknown,
): Promise<unknown> {
  // A web stream's own iterator cannot be cancelled while it waits for a chunk.
  const reader = source instanceof ReadableStream ? source.getReader() : undefined;
  const iterator = reader
    ? { next: () => reader.read(), return: () => reader.cancel() }
    : Symbol.asyncIterator in source
    ? source[Symbol.asyncIterator]()
    : source;
  async function step(): Promise<{ done?: boolean; value: unknown }> {
    const { done, value } = await iterator.next();
    return { done, value: await value };
  }
  try {
    for (let pausedAt = performance.now();;) {
      signal?.throwIfAborted();
      const { done, value } = await (signal
        ? abortable(step(), signal, () => signal.reason)
        : step());
      if (done) return value;
      await take(value);
      if (performance.now() - pausedAt < SLICE_MS) continue;
      await setImmediate();
      pausedAt = performance.now();
    }
  } catch (error) {
    // Not awaited, because a generator that is stuck would hold up the outcome.
    Promise.resolve().then<unknown>(() => iterator.return?.()).catch(() => {});
    (source as NodeStream).destroy?.();
    throw error;
  }
}

/**
 * Reads `source` to its end, and returns its last value. Bytes, a stream's text and a collection's
 * items are only pieces of a result, so they are joined instead.
 */
async function readAll(
  source: Lazy,
  signal: AbortSignal | undefined,
  onValue?: (value: unknown) => Promise<void>,
): Promise<unknown> {
  // A collection's iterator, such as `map.values()`, has no `throw` method. A generator has one.
  const isCollection = !(Symbol.asyncIterator in source) && !source.throw;
  const isRaw = (source as NodeStream).readableObjectMode === false;
  const pieces: unknown[] = [];
  let last: unknown, bytes = 0;
  const returned = await drain(source, signal, (value) => {
    const isPiece = isCollection || isRaw || value instanceof Uint8Array ||
      (source instanceof ReadableStream && typeof value === "string");
    last = isPiece ? undefined : value;
    if (!isPiece) return onValue?.(value);
    pieces.push(value);
    bytes += isCollection ? 8 : (value as string | Uint8Array).length;
    if (bytes > MAX_STREAM_BYTES) {
      throw new RangeError(`The tool's stream is over ${MAX_STREAM_BYTES} bytes.`);
    }
  });
  if (isCollection) return pieces;
  if (returned !== undefined) return returned;
  if (last !== undefined || !pieces.length) return last;
  return typeof pieces[0] === "string"
    ? pieces.join("")
    : new Uint8Array(Buffer.concat(pieces as Uint8Array[]));
}

/**
 * Whether a stream or an iterator is nested in a result's arrays and plain objects. No getter is
 * called.
 */
function holdsLazy(result: unknown): boolean {
  const found = new Set([result]);
  for (const value of found) {
    if (isLazy(value)) return true;
    try {
      if (!Array.isArray(value) && !isPlainObject(value)) continue;
      for (const key of Object.keys(value)) {
        const item = Object.getOwnPropertyDescriptor(value, key)!.value;
        if (typeof item === "object" && found.size < MAX_RESULT_BYTES / 8) found.add(item);
      }
    } catch {
      // The log shows this value as unreadable.
    }
  }
  return false;
}

/**
 * Runs what a handler returned to its end, and gives the result. `onValue` gets each yielded value.
 * @throws What the work threw, the signal's reason, or a `TypeError` for work that cannot be run.
 */
export async function runToEnd(
  returned: unknown,
  signal: AbortSignal | undefined,
  onValue?: (value: unknown) => Promise<void>,
): Promise<unknown> {
  const result = isLazy(returned) ? await readAll(returned, signal, onValue) : returned;
  if (typeof result === "function" || holdsLazy(result)) {
    throw new TypeError(
      "The tool's result is a function, or has a generator or a stream inside it, and that has " +
        "not run. The handler must run it, or return the generator or stream itself.",
    );
  }
  if (hasUnreadBody(result)) {
    // A copy is read, so that `toModelOutput` can still read the body.
    await readAll(result.clone().body!, signal).catch((error) => {
      result.body!.cancel().catch(() => {});
      throw error;
    });
  }
  return result;
}

function hasUnreadBody(value: unknown): value is Response {
  try {
    return value instanceof Response && !!value.body && !value.bodyUsed && !value.body.locked;
  } catch {
    return false;
  }
}
