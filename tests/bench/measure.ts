import * as v from "valibot";
import { govern, type GovernOptions } from "../../mod.ts";
import { range, seeded } from "../support/basics.ts";

/** Does some work, and gives how many units of it were done. */
export type Work = () => number | Promise<number>;

export const scratch = Deno.makeTempDirSync({ prefix: "damper-bench-" });
let files = 0;

export function newPath(ending = "db"): string {
  return `${scratch}/${files++}.${ending}`;
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** Each work's units a second: the median of runs that alternate, after some to warm up. */
export async function rates<K extends string>(
  works: Record<K, Work>,
  rounds = 5,
  warmUps = 1,
): Promise<Record<K, number>> {
  const samples = new Map(Object.keys(works).map((name) => [name, [] as number[]]));
  for (const round of range(warmUps + rounds)) {
    // Both ways round, so that no work always pays for what the same other one left running.
    const all = Object.entries<Work>(works);
    for (const [name, work] of round % 2 ? all.reverse() : all) {
      const start = performance.now();
      const units = await work();
      if (round >= warmUps) samples.get(name)!.push(1000 * units / (performance.now() - start));
    }
  }
  return Object.fromEntries([...samples].map(([name, all]) => [name, median(all)])) as Record<
    K,
    number
  >;
}

/** Each work's median milliseconds. */
export async function times<K extends string>(
  works: Record<K, () => unknown>,
  rounds = 5,
): Promise<Record<K, number>> {
  const once = Object.entries<() => unknown>(works).map((
    [name, work],
  ) => [name, async () => (await work(), 1)]);
  const perSecond = Object.entries<number>(await rates(Object.fromEntries(once), rounds));
  return Object.fromEntries(perSecond.map(([name, rate]) => [name, 1000 / rate])) as Record<
    K,
    number
  >;
}

/** `total` calls by `callers` callers, each of which waits for one call before making the next. */
export function load(callers: number, total: number, call: () => Promise<unknown>): Work {
  return async () => {
    let left = total;
    await Promise.all(
      range(callers).map(async () => {
        while (left-- > 0) await call();
      }),
    );
    return total;
  };
}

/** Calls ahead of the first run, so that V8 compiles a path as in a process that has served a while. */
export const FILL = 3200;

export const KEYED = { hmacKey: "a key for the benchmark" };

export const BY_TENANT: GovernOptions = { chain: (ctx) => ctx.tenantId };

export const context = {
  actor: { id: "user-4711", roles: ["customer"] },
  tenantId: "acme",
  scopes: ["order:*"],
};

/** About 200 bytes. */
export function orderOf(id: string) {
  return {
    id,
    status: "shipped",
    placedAt: "2027-01-02T09:30:00.000Z",
    total: { cents: 4250, currency: "EUR" },
    carrier: "Parcel Post",
    note: "Leave it with the neighbour at number 12 if nobody is in.",
  };
}

/** Gives the contexts of `count` tenants, in a seeded order. */
export function tenants(count: number): () => typeof context {
  const all = range(count).map((n) => ({ ...context, tenantId: `tenant-${n}` }));
  const random = seeded(1);
  let n = 0;
  return () => all[n < count ? n++ : Math.floor(random() * count)];
}

/** A governor with default settings on a new file, and its calls as users make them. */
export function app(options: GovernOptions = {}, more: object = {}, as: object = context) {
  const kv = newPath();
  const gov = govern({ kv, ...options });
  const spec = {
    description: "An order.",
    parameters: v.object({ id: v.string() }),
    scope: (a: { id: string }) => `order:${a.id}`,
    execute: (a: { id: string }) => orderOf(a.id),
    ...more,
  };
  const lookup = gov.tool({ ...spec, name: "lookup_order" });
  const refund = gov.tool({
    ...spec,
    name: "refund_order",
    sideEffect: true,
    idempotency: { key: (a) => `refund:${a.id}` },
  });
  let n = 1e6;
  const run = <T>(work: () => T) => gov.run(typeof as === "function" ? as() : as, work);
  const call = (tool: typeof lookup, id = `o-${n++}`) => run(() => gov.call(tool, { id }));
  return {
    kv,
    gov,
    lookup,
    refund,
    read: () => call(lookup),
    /** A call that has awaited since its `gov.run` captures a stack trace to look for Flue. */
    readAfterAwait: () =>
      run(async () => {
        await Promise.resolve();
        return await gov.call(lookup, { id: `o-${n++}` });
      }),
    write: (id?: string) => call(refund, id),
    writeRandom: () => call(refund, crypto.randomUUID()),
    [Symbol.asyncDispose]: gov.close,
  };
}

export function figure(value: number): string {
  return value >= 999.5
    ? Number(value.toPrecision(3)).toLocaleString("en-US")
    : value.toPrecision(value < 1 ? 2 : 3);
}

/** Starts a Markdown table. */
export function table(title: string, ...columns: string[]): void {
  console.log(`\n### ${title}\n`);
  row(...columns);
  row(...columns.map(() => "---"));
}

export function row(...cells: (string | number)[]): void {
  console.log(
    `| ${cells.map((cell) => typeof cell === "number" ? figure(cell) : cell).join(" | ")} |`,
  );
}
