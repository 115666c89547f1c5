import { range } from "../support/basics.ts";
import type { Work } from "./measure.ts";

/** Bare KV: commits of one check and `size` values of 530 bytes. */
export function bareCommits(kv: Deno.Kv): (size: number, commits: number) => Promise<number> {
  const value = new Uint8Array(530).fill(97);
  let seq = 0;
  return async (size, commits) => {
    for (const _ of range(commits)) {
      const atomic = kv.atomic().check({
        key: ["damper", "default", "entry", seq],
        versionstamp: null,
      });
      for (let i = 0; i < size; i++) atomic.set(["damper", "default", "entry", seq++], value);
      await atomic.commit();
    }
    return size * commits;
  };
}

type Method = (...args: unknown[]) => unknown;
type Tape = [method: string, args: unknown[]][];

const ATOMIC = Deno.AtomicOperation.prototype as unknown as Record<string, Method>;

/** Records the commits that `work` makes in each of `runs` runs, and how many units it did. */
export async function record(runs: number, work: Work): Promise<[Tape[], number]> {
  const originals = ["check", "set", "delete", "commit"].map((name) =>
    [name, ATOMIC[name]] as const
  );
  const tapes: Tape[] = [];
  for (const [name, original] of originals) {
    ATOMIC[name] = function (...args) {
      // No check can be replayed as it was, so each becomes one that an absent key passes.
      const absent = (check: unknown) => ({
        key: [...(check as Deno.AtomicCheck).key, 0],
        versionstamp: null,
      });
      tapes.at(-1)!.push([name, name === "check" ? args.map(absent) : args]);
      return original.apply(this, args);
    };
  }
  let units = 0;
  for (const _ of range(runs)) units = (tapes.push([]), await work());
  for (const [name, original] of originals) ATOMIC[name] = original;
  return [tapes, units];
}

/** Makes recorded commits again on bare KV, one tape to a run. */
export function replay(kv: Deno.Kv, [tapes, units]: [Tape[], number]): Work {
  return async () => {
    let atomic = kv.atomic();
    for (const [name, args] of tapes.shift()!) {
      const result = ATOMIC[name].apply(atomic, args);
      if (name === "commit") atomic = (await result, kv.atomic());
    }
    return units;
  };
}
