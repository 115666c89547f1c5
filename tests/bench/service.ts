// The dashboard of a large service, beside that of a small app.
import config from "../../deno.json" with { type: "json" };
import { sleep } from "../support/basics.ts";
import { serve } from "../support/process.ts";
import { app, BY_TENANT, row, table, tenants, times } from "./measure.ts";
import { fill } from "./surfaces.ts";

const PAGES = {
  "The overview": "/",
  "The calls": "/calls",
  "The entries": "/entries",
  "One tool's calls": "/calls?tool=lookup_order",
  "A search with ten matches": "/calls?q=rare",
  "Tools": "/tools",
  "Chains": "/chains",
  "`/api/status`": "/api/status",
  "`/api/entries`": "/api/entries",
};
const REQUESTS = 500;
/** The limits on V8's heap that `deno task dashboard` sets. */
const [HEAP_FLAGS] = /--v8-flags=\S+/.exec(config.tasks.dashboard)!;

/** Linux's account of a process. Deno lets only a program with every permission read it directly. */
async function account(pid: number, file: string): Promise<string> {
  const { stdout } = await new Deno.Command("cat", { args: [`/proc/${pid}/${file}`] }).output();
  return new TextDecoder().decode(stdout);
}

/** The most memory that a process has had resident, in MB. */
export async function peakOf(pid: number): Promise<number> {
  return Number(/VmHWM:\s*(\d+)/.exec(await account(pid, "status"))?.[1] ?? 0) / 1024;
}

/** The CPU time of all a process's threads, in ms. */
async function cpuOf(pid: number): Promise<number> {
  const [user, system] = (await account(pid, "stat")).split(" ").slice(13, 15).map(Number);
  return 10 * (user + system);
}

/** Starts the dashboard in a process of its own, and waits until it has verified everything. */
export async function serveVerified(kv: string) {
  const server = await serve("dashboard/main.ts", ["--kv", kv, "--port", "0"], {
    env: { DAMPER_DASHBOARD_TOKEN: "t" },
    flags: ["-A", HEAP_FLAGS],
  });
  const get = async (path: string) =>
    await (await fetch(new URL(path, server.url), { headers: { authorization: "Bearer t" } }))
      .text();
  while (!JSON.parse(await get("/api/status")).valid) await sleep(1000);
  return { ...server, get };
}

/**
 * Prints each page's time on two databases, and its CPU time, which includes the verifying that goes
 * on behind it. The servers take turns, so that a busy machine slows both alike.
 */
export async function comparePages(small: string, large: string): Promise<void> {
  await using few = await serveVerified(small);
  await using many = await serveVerified(large);
  const cpu = () => Promise.all([cpuOf(few.pid), cpuOf(many.pid)]);
  for (const [name, path] of Object.entries(PAGES)) {
    const visits = { few: () => few.get(path), many: () => many.get(path) };
    // Until V8 has compiled the page, and the time saved up for verifying is spent.
    await times(visits, REQUESTS);
    const before = await cpu();
    const ms = await times(visits, REQUESTS);
    const [least, most] = (await cpu()).map((after, i) => (after - before[i]) / REQUESTS);
    row(`${name}, ms`, ms.few, ms.many, ms.many / ms.few);
    row(`${name}, CPU ms`, least, most, most / least);
  }
  const [least, most] = [await peakOf(few.pid), await peakOf(many.pid)];
  row("Peak memory, MB", least, most, most / least);
}

export async function service(): Promise<void> {
  await using small = app();
  await using large = app(BY_TENANT, {}, tenants(1000));
  await fill(small, 10_000);
  await fill(large, 1_000_000);
  table(
    "The dashboard of a service",
    "Page",
    "10,000 entries",
    "A million in 1,000 chains",
    "Ratio",
  );
  await comparePages(small.kv, large.kv);
}
