import { load, row, times } from "./measure.ts";

type Case = (size: number, stack: AsyncDisposableStack) => Promise<() => unknown> | (() => unknown);

/** Times one thing at a usual size and at ten times that. `per` is how many it does in a run. */
export async function scale(
  name: string,
  size: number,
  make: Case,
  { per = 1, rounds = 5 } = {},
): Promise<void> {
  await using stack = new AsyncDisposableStack();
  const { usual, large } = await times({
    usual: await make(size, stack),
    large: await make(10 * size, stack),
  }, rounds);
  row(name, size.toLocaleString("en-US"), usual / per, large / per, large / usual);
}

/** Twenty runs of some work, for a `per` of 20. */
export const repeat = (work: () => Promise<unknown>) => load(1, 20, work);
