import { assert, assertEquals, assertRejects } from "@std/assert";
import { instrument } from "@flue/runtime";
import { context, trace } from "@opentelemetry/api";
import { enableTelemetry } from "../../lib/integrations/otel/mod.ts";
import { caller, govern } from "../../mod.ts";
import * as otel from "../npm/otel.ts";
import {
  alice,
  eventually,
  fail,
  keyed,
  order,
  refundTool,
  refused,
  switchable,
  tempDir,
} from "../support/basics.ts";
import { agentWith, chat, startFlue, test } from "../support/flue.ts";

function startSdk() {
  const exporter = new otel.InMemorySpanExporter();
  const provider = new otel.TracerProvider({
    spanProcessors: [new otel.SimpleSpanProcessor({ exporter })],
  });
  const metricExporter = new otel.InMemoryMetricExporter(1);
  const reader = new otel.PeriodicExportingMetricReader({ exporter: metricExporter });
  const meters = new otel.MeterProvider({ readers: [reader] });
  context.setGlobalContextManager(new otel.AsyncLocalStorageContextManager().enable());
  trace.setGlobalTracerProvider(provider);
  return {
    meter: meters.getMeter("test"),
    spans: () => exporter.getFinishedSpans(),
    async metrics() {
      await reader.forceFlush();
      const { metrics } = metricExporter.getMetrics().at(-1)!.scopeMetrics[0];
      return Object.fromEntries(metrics.map((one) => [one.descriptor.name, one.dataPoints]));
    },
    async [Symbol.asyncDispose]() {
      trace.disable();
      context.disable();
      await meters.shutdown();
    },
  };
}

for (const log of ["KV", "JSONL"]) {
  test(`spans and metrics say what the log says, and hold nobody's words (${log})`, async () => {
    using dir = tempDir();
    await using sdk = startSdk();
    await using gov = govern({
      kv: ":memory:",
      ...log === "JSONL" && { audit: `${dir.path}/a.jsonl` },
    });
    const stop = enableTelemetry(gov, { meter: sdk.meter });
    const { call } = refundTool(gov, {
      ...keyed,
      approval: (a: typeof order) => a.cents > 900 && "PRIVATE reason",
      observe: { authorize: caller(() => false) },
      execute: (a: typeof order) => a.cents ? "PRIVATE result" : fail("PRIVATE error"),
    });
    const user = { ...alice, actor: { id: "PRIVATE", roles: [] }, requestId: "PRIVATE" };
    await call({ id: "PRIVATE", cents: 1 }, user);
    await call({ id: "PRIVATE", cents: 1 }, user);
    await refused(call({ id: "PRIVATE*", cents: 1 }, user), "scope_violation");
    await refused(call({ id: "PRIVATE-2", cents: 901 }, user), "approval_pending");
    await assertRejects(() => call({ id: "PRIVATE-3", cents: 0 }, user));

    const names = ["decision", "outcome", "gate", "intent.seq", "seq", "observed.authorize"];
    assertEquals(
      sdk.spans().map(({ attributes, status }) =>
        [...names.map((name) => attributes[`damper.${name}`] ?? "-"), status.code].join(" ")
      ),
      [
        "allow success - 0 1 deny 0",
        "allow replayed - - 2 deny 0",
        "deny denied scope - 3 - 0",
        "defer pending approval - 4 deny 0",
        "allow error - 5 6 deny 2",
      ],
    );
    const metrics = await sdk.metrics();
    const values = (name: string) =>
      metrics[`damper.${name}`].map(({ value }) => Object(value).count ?? value);
    assertEquals(
      ["calls", "commit.duration", "requests.waiting", "keys.held", "observed"].map(values),
      [[1, 1, 1, 1, 1], [7], [1], [1], [4]],
    );
    const exported = sdk.spans().map((
      { name, attributes, events, status },
    ) => [name, attributes, events, status]);
    assert(!JSON.stringify([exported, metrics]).includes("PRIVATE"));
    stop();
    await call();
    assertEquals(sdk.spans().length, 5);
  });
}

test("beside Flue's tracing, a call is a child of its tool's span and the parent of its handler's", async () => {
  await using sdk = startSdk();
  await using gov = govern({ kv: ":memory:" });
  enableTelemetry(gov);
  const uninstall = instrument(otel.createOpenTelemetryInstrumentation());
  const { tool } = refundTool(gov, {
    execute: () => trace.getTracer("app").startSpan("pay").end(),
  });
  await using flue = await startFlue(gov, [agentWith(tool)]);
  await gov.bind(chat("c-1"), alice);
  await flue.turn("c-1", [["refund", order], ["PRIVATE_name", {}]]);
  await uninstall();
  const parentOf = (name: string) => {
    const { parentSpanContext } = sdk.spans().find((span) => span.name === name)!;
    return sdk.spans().find((span) => span.spanContext().spanId === parentSpanContext?.spanId)
      ?.name;
  };
  assertEquals([parentOf("pay"), parentOf("govern refund")], [
    "govern refund",
    "execute_tool refund",
  ]);
  const own = sdk.spans().filter(({ name }) => name.startsWith("govern"));
  assertEquals(own.map(({ attributes }) => attributes["damper.tool"]), ["refund", "(unknown)"]);
});

test("a failed span names the kind of error, and none of its words", async () => {
  using real = await Deno.openKv(":memory:");
  const store = switchable(real);
  await using sdk = startSdk();
  await using gov = govern({ kv: store.kv, deadlineMs: 500 });
  enableTelemetry(gov, { meter: sdk.meter });
  const thrown = [Object.assign(new RangeError("PRIVATE"), { name: "PRIVATE" }), "PRIVATE"];
  const { call } = refundTool(gov, { execute: () => Promise.reject(thrown.shift()) });
  await assertRejects(() => call());
  await assertRejects(() => call());
  await refused(call({ id: "*", cents: 1 }), "scope_violation");
  store.isDown = true;
  await refused(call(), "audit_unavailable");
  store.isDown = false;
  assertEquals(
    sdk.spans().map(({ attributes }) => attributes["error.type"]),
    ["RangeError", "_OTHER", undefined, "audit_unavailable"],
  );
});

test("metrics are collected while the database is down, and the gauges come back with it", async () => {
  using real = await Deno.openKv(":memory:");
  const store = switchable(real);
  await using sdk = startSdk();
  // A collection that waited for the database would run into the reader's own timeout, and be lost.
  await using gov = govern({ kv: store.kv, deadlineMs: 600_000 });
  enableTelemetry(gov, { meter: sdk.meter });
  await refundTool(gov).call();
  store.isDown = true;
  const during = await sdk.metrics();
  store.isDown = false;
  assertEquals(during["damper.calls"][0].value, 1);
  assertEquals(during["damper.keys.held"], undefined);
  await eventually(async () => (await sdk.metrics())["damper.keys.held"]);
});
