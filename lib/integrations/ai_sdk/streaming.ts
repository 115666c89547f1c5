// The SDK shows a tool's progress only if `execute` returns an async iterable at once.

type Run<Args extends unknown[]> = (
  onProgress: ((value: unknown) => void) | undefined,
  ...args: Args
) => Promise<unknown>;

/** An `execute` that streams if `handler` is an async generator. Its last value is what `run` returns. */
export function executeLike<Args extends unknown[]>(
  handler: unknown,
  run: Run<Args>,
): (...args: Args) => Promise<unknown> | AsyncIterable<unknown> {
  if (Object(handler)[Symbol.toStringTag] !== "AsyncGeneratorFunction") {
    return (...args) => run(undefined, ...args);
  }
  return async function* (...args) {
    const values: unknown[] = [];
    let wake = (): void => {};
    let isOver = false;
    const result = run((value) => (values.push(value), wake()), ...args);
    result.catch(() => {}).finally(() => (isOver = true, wake()));
    let last: { value: unknown } | undefined;
    while (values.length || !isOver) {
      if (!values.length) await new Promise<void>((resolve) => wake = resolve);
      for (const value of values.splice(0)) yield (last = { value }).value;
    }
    const value = await result;
    if (!last || last.value !== value) yield value;
  };
}
