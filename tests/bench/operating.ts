// The controls, the frameworks, and the work that covers every tenant's chain.
import * as v from "valibot";
import { createDashboard } from "../../dashboard/mod.ts";
import { enableTelemetry } from "../../lib/integrations/otel/mod.ts";
import { caller, type Governor } from "../../mod.ts";
import * as otel from "../npm/otel.ts";
import { eventually, range, user } from "../support/basics.ts";
import { aiChat, connectHttp, mcpClient, mcpHandler } from "../support/hosts.ts";
import { repeat, scale } from "./growth.ts";
import { app, BY_TENANT, context, load, newPath, table, tenants } from "./measure.ts";
import { damper } from "./surfaces.ts";

const by = user("ops", { roles: ["admin"], tenantId: "*" });
const CHAT = { agent: "Support", id: "c-1" };
const EACH = { per: 20 };
const COLUMNS = ["Path", "Usual size", "ms", "ms at ten times", "Ratio"];

const moreTools = (gov: Governor, count: number) =>
  range(count).map((n) =>
    gov.tool({
      name: `tool_${n}`,
      description: "Another tool.",
      parameters: v.object({ id: v.string(), note: v.optional(v.string()) }),
      execute: () => "Done.",
    })
  );

function openDashboard(kv: string, stack: AsyncDisposableStack) {
  const dashboard = stack.use(createDashboard({ kv, token: "t" }));
  const get = async (path: string) =>
    await (await dashboard.request(path, { headers: { authorization: "Bearer t" } })).text();
  return {
    get,
    verified: () => eventually(async () => JSON.parse(await get("/api/status")).valid),
  };
}

export async function controls(): Promise<void> {
  table("Controls, one caller", ...COLUMNS);
  const switched = async (size: number, stack: AsyncDisposableStack) => {
    const one = stack.use(app());
    await Promise.all(range(size).map((n) => one.gov.disable({ actorId: `u-${n}` }, { by })));
    return one;
  };
  await scale(
    "A read, by switches set",
    100,
    async (...args) => repeat((await switched(...args)).read),
    EACH,
  );
  await scale("Off, a read and on, by switches set", 100, async (...args) => {
    const { gov, read } = await switched(...args);
    return () =>
      gov.disable({ tool: "a" }, { by }).then(read).then(() => gov.enable({ tool: "a" }, { by }));
  });
  await scale("A side effect with observed gates, by their scopes", 1, (size, stack) => {
    const scope = () => range(size).map((n) => `order:${n}`);
    const observe = { scope, authorize: caller(() => true), approval: () => true };
    return repeat(stack.use(app({}, { observe })).write);
  }, EACH);
  await scale("`gov.check`, by shared budgets", 1, (size, stack) => {
    const limits = range(size).map((n) => ({ budget: `b${n}`, max: 1e9, windowMs: 60_000 }));
    const { gov, refund } = stack.use(app({}, { limits }));
    return repeat(() => gov.withContext(context).check(refund, { id: "o-1" }));
  }, EACH);
  await scale("A contained side effect, by kB that the user wrote", 2, async (size, stack) => {
    const { gov, lookup, refund } = stack.use(
      app({ containment: "enforce" }, { targets: () => ["ann@example.com"] }),
    );
    await gov.bind(CHAT, context);
    await gov.vouch(CHAT, `${"Please look at my order. ".repeat(40 * size)} ann@example.com`);
    const call = (tool = refund) =>
      gov.call(tool, { id: crypto.randomUUID() }, { conversation: CHAT });
    await call(lookup);
    return repeat(call);
  }, EACH);
  await scale("A read with telemetry, by callers", 6, (size, stack) => {
    const { gov, read } = stack.use(app());
    const exporter = new otel.InMemorySpanExporter();
    const traces = new otel.TracerProvider({
      spanProcessors: [new otel.SimpleSpanProcessor({ exporter })],
    });
    const reader = new otel.PeriodicExportingMetricReader({
      exporter: new otel.InMemoryMetricExporter(1),
    });
    const meters = stack.adopt(
      new otel.MeterProvider({ readers: [reader] }),
      (one) => one.shutdown(),
    );
    enableTelemetry(gov, { tracer: traces.getTracer("bench"), meter: meters.getMeter("bench") });
    return load(size, 600, read);
  }, { per: 600 });
  await scale("The Tools page, by tools", 20, async (size, stack) => {
    const { gov, kv, read } = stack.use(app());
    moreTools(gov, size);
    await read();
    const { get } = openDashboard(kv, stack);
    await eventually(async () => (await get("/tools")).includes(`tool_${size - 1}`));
    return () => get("/tools");
  });
}

export async function frameworks(): Promise<void> {
  table("The AI SDK and MCP", ...COLUMNS);
  await scale("An AI SDK turn, by tools", 10, (size, stack) => {
    const { gov, lookup } = stack.use(app());
    const tools = [lookup, ...moreTools(gov, size - 1)];
    return repeat(() => aiChat(gov, tools, context).call("lookup_order", { id: "o-1" }));
  }, EACH);
  await scale("An AI SDK turn with containment, by messages", 20, (size, stack) => {
    const { gov, lookup } = stack.use(app({ containment: "enforce" }));
    const history = range(size).map((n) => (
      { role: n % 2 ? "assistant" : "user", content: `About order o-${n}. `.repeat(10) } as const
    ));
    return repeat(() => {
      const chat = aiChat(gov, [lookup], context);
      chat.messages.push(...history);
      return chat.call("lookup_order", { id: "o-1" }, undefined, crypto.randomUUID());
    });
  }, EACH);
  await scale("An MCP call over HTTP, by tools", 10, async (size, stack) => {
    const { gov, lookup } = stack.use(app());
    const tools = [lookup, ...moreTools(gov, size - 1)];
    const { fetch } = mcpHandler(gov, tools, { authenticate: () => context });
    const { client } = stack.use(await connectHttp(fetch, mcpClient()));
    return repeat(() => client.callTool({ name: "lookup_order", arguments: { id: "o-1" } }));
  }, EACH);
}

export async function allChains(): Promise<void> {
  table("Every tenant's chain, of about ten entries each", ...COLUMNS);
  await using kept = new AsyncDisposableStack();
  const apps = new Map<number, ReturnType<typeof app>>();
  for (const size of [100, 1000]) {
    apps.set(size, kept.use(app(BY_TENANT, {}, tenants(size))));
    await load(64, 10 * size, apps.get(size)!.read)();
  }
  const commands: Record<string, () => string> = {
    "verify --all": () => "",
    "checkpoint --all": () => ` --out ${newPath("folder")}`,
    "backup --all": () => ` --out ${newPath()}`,
    "erase --all": () => " --contains o-100001 --by ops --yes",
  };
  for (const [command, flags] of Object.entries(commands)) {
    await scale(
      `\`${command}\`, by chains`,
      100,
      (size) => () => damper(`${command} --kv ${apps.get(size)!.kv}${flags()}`),
      { rounds: 1 },
    );
  }
  await scale(
    "A new dashboard verifies them, by chains",
    100,
    (size, stack) => () => openDashboard(apps.get(size)!.kv, stack).verified(),
    { rounds: 1 },
  );
  for (
    const [name, path] of [["The Chains page", "/chains"], [
      "A tenant's calls",
      "/chains/tenant-7/calls",
    ]]
  ) {
    await scale(`${name}, by chains`, 100, async (size, stack) => {
      const { get, verified } = openDashboard(apps.get(size)!.kv, stack);
      await verified();
      return () => get(path);
    });
  }
}
