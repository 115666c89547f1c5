import { assert, assertEquals, assertRejects } from "@std/assert";
import * as v from "valibot";
import { govern, GovernanceError, type Governor, type TrustedContext } from "../../mod.ts";
import type { AuditInput } from "../../lib/audit.ts";
import { coreOf } from "../../lib/core/core.ts";
import { maintain } from "../../lib/core/maintenance.ts";

export function user(id: string, more: Partial<TrustedContext> & { roles?: string[] } = {}) {
  const { roles = ["customer"], ...rest } = more;
  return { actor: { id, roles }, tenantId: "acme", scopes: ["order:*"], ...rest };
}

export const alice = user("alice");
export const bob = user("bob");
export const boss = user("boss", { roles: ["approver"] });

export function input(more: Partial<AuditInput> = {}): AuditInput {
  const base = { actorId: "alice", tenantId: "acme", tool: "lookup", requestedScopes: [] };
  return { ...base, decision: "allow", outcome: "success", ...more };
}

export const order = { id: "o-1", cents: 500 };
type Order = typeof order;

/** Defines a refund tool, and gives a way to call it and the effects that it has had. */
// deno-lint-ignore no-explicit-any
export function refundTool(gov: Governor, more: Record<string, any> = {}) {
  const effects: Order[] = [];
  const { execute = (a: Order) => ({ refunded: a.cents }), ...rest } = more;
  const tool = gov.tool({
    name: "refund",
    description: "Refund an order.",
    parameters: v.object({ id: v.string(), cents: v.number() }),
    sideEffect: true,
    scope: (a) => `order:${a.id}`,
    execute: (a, ctx): unknown => (effects.push(a), execute(a, ctx)),
    ...rest,
  });
  const call = (args: object = order, as: TrustedContext = alice, signal?: AbortSignal) =>
    gov.run(as, () => gov.call(tool, args as Order, { signal }));
  return { tool, call, effects };
}

export const keyed = { idempotency: { key: (a: Order) => `refund:${a.id}` } };

/** Asserts that a call fails with `code`, and gives the error. */
export async function refused(call: Promise<unknown>, code: string) {
  const error = await assertRejects(() => call, GovernanceError);
  assertEquals(error.code, code, `${error.code}: ${error.message} ${error.detail}`);
  return error as GovernanceError & { ref: string; executed: boolean };
}

/** Each entry as `decision/outcome`. */
export async function trail(gov: Governor): Promise<string[]> {
  return (await gov.audit.entries()).map((entry) => `${entry.decision}/${entry.outcome}`);
}

export function tempDir(): { path: string } & Disposable {
  const path = Deno.makeTempDirSync({ prefix: "damper-test-" });
  return { path, [Symbol.dispose]: () => Deno.removeSync(path, { recursive: true }) };
}

export function fakeClock(start = Date.UTC(2027, 0, 1)) {
  const time = { now: start, clock: () => time.now };
  return time;
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Waits until `check` gives something truthy. */
export async function eventually<T>(check: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (const end = Date.now() + 30_000; Date.now() < end; await sleep(10)) {
    const value = await check();
    if (value) return value;
  }
  assert(false, `Never came true: ${check}`);
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, i) => i);
}

/** A seeded generator of numbers in [0, 1). */
export function seeded(seed: number): () => number {
  let state = (seed * 2654435761 + 1) % 2147483647;
  return () => (state = state * 48271 % 2147483647) / 2147483647;
}

export function fail(message = "it broke"): never {
  throw new Error(message);
}

/** Every key and value of a database, as text. */
export async function dump(kv: Deno.Kv): Promise<string> {
  const rows = await Array.fromAsync(kv.list({ prefix: [] }));
  const text = (value: unknown) =>
    value instanceof Uint8Array ? new TextDecoder().decode(value) : value;
  return rows.map(({ key, value }) => `${key.join("/")} ${text(value)}`).join("\n");
}

/** Collects what is printed with `console.error`, until it is disposed. */
export function capturedErrors(): { lines: string[] } & Disposable {
  const original = console.error;
  const lines: string[] = [];
  console.error = (...parts) => lines.push(parts.join(" "));
  return { lines, [Symbol.dispose]: () => console.error = original };
}

/** Fails if a value is in V8's format, which an older Deno cannot read. */
export async function assertPortable(source: string) {
  using kv = await Deno.openKv(source);
  for await (const { key, value } of kv.list({ prefix: [] })) {
    assert(value instanceof Uint8Array || value instanceof Deno.KvU64, key.join("/"));
  }
}

/** A real database, with some of its methods replaced. */
export function overriding(kv: Deno.Kv, methods: Record<string, unknown>): Deno.Kv {
  return new Proxy(kv, {
    get: (_, name: string) => methods[name] ?? Reflect.get(kv, name)?.bind?.(kv),
  });
}

type CommitResult = Promise<Deno.KvCommitResult | Deno.KvCommitError>;

/** A real database, each of whose commits passes through `onCommit`. */
export function intercepted(kv: Deno.Kv, onCommit: (commit: () => CommitResult) => CommitResult) {
  function atomic() {
    const operation = kv.atomic();
    const commit = operation.commit.bind(operation);
    return Object.assign(operation, { commit: () => onCommit(commit) });
  }
  return overriding(kv, { atomic });
}

/** Has another process do its upkeep twice, a minute apart, which deletes what has expired. */
export async function sweep(kv: Deno.Kv, time: ReturnType<typeof fakeClock>, hmacKey?: string) {
  await using gov = govern({ kv, clock: time.clock, ...hmacKey && { hmacKey } });
  for (const _ of range(2)) {
    time.now += 61_000;
    await maintain(coreOf(gov).approval.requests);
  }
}

/** A real database that can be made to fail every request. */
export function switchable(real: Deno.Kv) {
  const state = { isDown: false };
  const guard = <A extends unknown[], T>(method: (...args: A) => T) => (...args: A) =>
    state.isDown ? fail("the store is down") : method(...args);
  const { atomic } = intercepted(real, guard((commit) => commit()));
  const reads = { getMany: guard(real.getMany.bind(real)), list: guard(real.list.bind(real)) };
  return Object.assign(state, { kv: overriding(real, { atomic, ...reads }) });
}
