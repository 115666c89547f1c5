import { createAgentRouter } from "@flue/runtime/routing";
import { Hono } from "../npm/hono.ts";
import {
  createCheckpoint,
  generateSigningKeys,
  proveConsistency,
  proveEntry,
} from "../../lib/audit.ts";
import { guardRouter } from "../../lib/integrations/flue/mod.ts";
import { boss, range } from "../support/basics.ts";
import { agentWith, chat, startFlue } from "../support/flue.ts";
import { repeat, scale } from "./growth.ts";
import { app, context, load, orderOf, row, table, times } from "./measure.ts";

const ordersOf = (kB: number) => range(Math.ceil(kB * 1000 / 215)).map((n) => orderOf(`o-${n}`));
const { signingKey } = generateSigningKeys("example.com/bench");

export async function features(): Promise<void> {
  table("Features, one caller", "Path", "Usual size", "ms", "ms at ten times", "Ratio");
  for (const kB of [1, 830]) {
    const returning = (size: number, stack: AsyncDisposableStack) => {
      const result = ordersOf(size);
      return stack.use(app({}, { execute: () => result }));
    };
    const rounds = kB > 1 ? 1 : 21;
    await scale("A read, by kB of result", kB, (size, stack) => returning(size, stack).read, {
      rounds,
    });
    await scale(
      "A side effect, by kB of result",
      kB,
      (size, stack) => returning(size, stack).write,
      { rounds },
    );
  }
  await scale("A read, by granted scopes", 1000, (size, stack) => {
    const scopes = [
      ...range(size - 1).map((n) => n % 2 ? `order:x-${n}` : `customer:${n}:*`),
      "order:*",
    ];
    return repeat(stack.use(app({}, {}, { ...context, scopes })).read);
  }, { per: 20 });
  await scale("A side effect, by limits", 1, (size, stack) => {
    const limits = range(size).map(() => ({ max: 1e9, windowMs: 60_000 }));
    return repeat(stack.use(app({}, { limits })).write);
  }, { per: 20 });
  await scale("A replay, by claims stored", 200, async (size, stack) => {
    const { write } = stack.use(app());
    await load(64, size, write)();
    return repeat(() => write("o-1000007"));
  }, { per: 20 });
  const inbox = async (size: number, stack: AsyncDisposableStack) => {
    const { gov, write } = stack.use(app({ inbox: { maxPerActor: 1000 } }, { approval: true }));
    const ask = () => write().catch((error) => error.ref);
    await load(64, size, ask)();
    return { approvals: gov.approvals, ask };
  };
  await scale("Ask, decide and resume, by requests waiting", 50, async (size, stack) => {
    const { approvals, ask } = await inbox(size, stack);
    return async () => {
      const ref = await ask();
      await approvals.decide(ref, { by: boss, approve: true });
      await approvals.resume(ref);
    };
  });
  await scale(
    "`approvals.list()`, by requests waiting",
    50,
    async (size, stack) => (await inbox(size, stack)).approvals.list,
  );
  const signed = async (size: number, stack: AsyncDisposableStack) => {
    const { gov: { audit }, read } = stack.use(app());
    await load(500, size / 2, read)();
    const older = await createCheckpoint(audit, { signingKey });
    await load(500, size / 2, read)();
    await createCheckpoint(audit, { signingKey, incremental: true });
    return { audit, older };
  };
  const logs = new Map<number, ReturnType<typeof signed>>();
  await using kept = new AsyncDisposableStack();
  const proofs: Record<string, (log: Awaited<ReturnType<typeof signed>>) => unknown> = {
    "An entry's proof": ({ audit }) => proveEntry(audit, 777),
    "A consistency proof": ({ audit, older }) => proveConsistency(audit, older),
    "An incremental checkpoint": ({ audit }) =>
      createCheckpoint(audit, { signingKey, incremental: true }),
  };
  for (const [name, work] of Object.entries(proofs)) {
    await scale(`${name}, by entries`, 1000, async (size) => {
      const log = await (logs.get(size) ?? logs.set(size, signed(size, kept)).get(size)!);
      return () => work(log);
    });
  }
}

export async function flue(): Promise<void> {
  table("Flue", "Path", "Without Damper, ms", "With, ms", "Ratio");
  await using governed = app();
  const { gov, lookup } = governed;
  const bare = { ...lookup, run: () => ({ output: orderOf("o-1") }) };
  const turns: Record<string, number>[] = [];
  let n = 0;
  // Flue has one runtime to a process, so the two alternate by restarting it.
  for (const isGoverned of [false, true, false, true]) {
    const agent = agentWith(isGoverned ? lookup : bare);
    await using runtime = await startFlue(isGoverned ? gov : undefined, [agent]);
    const turn = async (calls: number) => {
      if (isGoverned) await gov.bind(chat(`c${n}`), context);
      await runtime.turn(`c${n++}`, range(calls).map((i) => ["lookup_order", { id: `o-${i}` }]));
    };
    turns.push(await times({ 1: () => turn(1), 10: () => turn(10) }, 15));
    if (turns.length < 4) continue;
    for (const calls of [1, 10]) {
      row(
        `A turn with ${calls} tool call${calls > 1 ? "s" : ""}`,
        turns[2][calls],
        turns[3][calls],
        turns[3][calls] / turns[2][calls],
      );
    }

    const open = new Hono().route("/s", createAgentRouter(agent));
    const guarded = new Hono().use("/s/*", guardRouter(gov, { agent, authenticate: () => context }))
      .route("/s", createAgentRouter(agent));
    for (const calls of [10, 100]) {
      await turn(calls);
      const history = (router: Hono) => async () =>
        await (await router.request(`/s/c${n - 1}`)).text();
      const ms = await times({ open: history(open), guarded: history(guarded) }, 21);
      row(`The router's history of ${calls} calls`, ms.open, ms.guarded, ms.guarded / ms.open);
    }
  }
}
