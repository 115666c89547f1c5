import { range } from "../support/basics.ts";
import { run, serve } from "../support/process.ts";
import { promptRelay } from "../support/relay.ts";
import { countedRoundTrips } from "../support/round_trips.ts";
import { app, BY_TENANT, context, newPath, row, scratch, table } from "./measure.ts";
import { target } from "./targets.ts";

const SECONDS = 2;

async function roundTrips(): Promise<void> {
  const { kv, count } = countedRoundTrips(newPath());
  await using governed = app({ kv, containment: "enforce" }, {
    limits: [{ max: 99, windowMs: 60_000 }],
    approval: () => false,
    targets: (a: { id: string }) => [a.id],
    source: "trusted",
  });
  const { gov, refund, lookup } = governed;
  const conversation = { agent: "Support", id: "c-1" };
  await gov.bind(conversation, context);
  for (const [name, tool] of [["side effect", refund], ["read", lookup]] as const) {
    const call = () => gov.call(tool, { id: crypto.randomUUID() }, { conversation });
    await call().then(call);
    target(`Round trips of a warm ${name} with every gate`, await count(call), 3, "at most");
  }
}

async function isolates(count: number, hasOwnTenants = false) {
  await using server = await serve("tests/support/kv_server.ts", ["10"]);
  using relay = promptRelay(server.url);
  const start = `${Date.now() + 1000 + 400 * count}`;
  const runs = await Promise.all(
    range(count).map((n) =>
      run("tests/bench/remote.ts", [relay.url, start, ...hasOwnTenants ? [`t${n}`] : []])
    ),
  );
  const results = runs.map(({ out }) => JSON.parse(out));
  return {
    rate: results.reduce((sum, { calls }) => sum + calls, 0) / SECONDS,
    slowest: Math.max(...results.map(({ slowest }) => slowest)),
  };
}

export async function remote(): Promise<void> {
  await roundTrips();
  table(
    "Remote KV at 10 ms a request",
    "Isolates of 64 callers",
    "Reads a second",
    "Slowest call, ms",
    "Ratio",
  );
  const [one, shared, own] = [await isolates(1), await isolates(4), await isolates(4, true)];
  const all = { One: one, "Four, on one chain": shared, "Four, on their own tenants": own };
  for (const [name, { rate, slowest }] of Object.entries(all)) {
    row(name, rate, slowest, rate / one.rate);
  }
  target("Four isolates on their own tenants, to one", own.rate / one.rate, 3);
}

// One isolate. It counts the calls that end within the same seconds as the others do.
if (import.meta.main) {
  const [kv, at, tenantId] = Deno.args;
  const start = Number(at), end = start + SECONDS * 1000;
  await using isolate = tenantId
    ? app({ kv, ...BY_TENANT }, {}, { ...context, tenantId })
    : app({ kv });
  let calls = 0, slowest = 0;
  await Promise.all(
    range(64).map(async () => {
      for (let began; (began = Date.now()) < end;) {
        await isolate.read();
        const now = Date.now();
        if (now < start || now >= end) continue;
        calls++;
        slowest = Math.max(slowest, now - began);
      }
    }),
  );
  console.log(JSON.stringify({ calls, slowest }));
  Deno.removeSync(scratch, { recursive: true });
}
