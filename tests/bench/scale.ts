// Many chains, Postgres and Node. Both runtimes run this file's contenders.
import { Buffer } from "node:buffer";
import process from "node:process";
import type { GovernOptions } from "../../mod.ts";
import { Pool } from "../npm/pg.ts";
import { range, seeded, tempDir } from "../support/basics.ts";
import { installForNode } from "../support/node.ts";
import { postgresPrograms, startPostgres } from "../support/postgres.ts";
import { contend, type Contender, onDeno, ratesApart, type Start, workApart } from "./apart.ts";
import {
  app,
  BY_TENANT,
  context,
  FILL,
  load,
  newPath,
  rates,
  row,
  table,
  tenants,
} from "./measure.ts";

const SCRIPT = "tests/bench/scale.ts";
const ENTRIES = 10_000;
const REPLICAS = 3;

/** A contender's database: the one that its process is given, or else a new file. */
const database = (): GovernOptions => process.env.BENCH_URL ? { kv: process.env.BENCH_URL } : {};

const busy =
  (call: "read" | "write" | "writeRandom", total: number, chains = 0): Contender => async () => {
    const calls = app(
      { ...database(), ...chains && BY_TENANT },
      {},
      chains ? tenants(chains) : context,
    );
    await load(64, Math.max(FILL, chains), calls[call])();
    return load(64, total, calls[call]);
  };

/** One of several processes behind a load balancer, each of which serves any of 2,000 tenants. */
const replica =
  (call: "read" | "write", total: number, options: GovernOptions = {}): Contender => async () => {
    // With one seed, the replicas would ask for the same tenant at the same moment.
    const random = seeded(Number(process.env.BENCH_REPLICA ?? 0) + 1);
    const anyTenant = () => ({ ...context, tenantId: `tenant-${Math.floor(random() * 2000)}` });
    const calls = app({ ...database(), ...options }, {}, anyTenant);
    await load(64, 4000, calls.read)();
    return load(64, total, call === "read" ? calls.read : calls.writeRandom);
  };

async function sampleLine(): Promise<Buffer> {
  await using one = app();
  await one.read();
  return Buffer.from(JSON.stringify((await one.gov.audit.entries())[0]));
}

const CONTENDERS: Record<string, Contender> = {
  read: busy("read", 3200),
  write: busy("write", 1280),
  random: busy("writeRandom", 640),
  manyRead: busy("read", 1600, 1000),
  manyWrite: busy("write", 640, 1000),
  mostRead: busy("read", 1600, 10_000),
  readOneChain: replica("read", 1000),
  readOwnChains: replica("read", 1000, BY_TENANT),
  writeOneChain: replica("write", 640),
  writeOwnChains: replica("write", 640, BY_TENANT),
  /** Bare KV with the commits that 1,000 chains need: for each of 32, three checks and two writes. */
  async manyFloor() {
    const [kv, line, next] = [await Deno.openKv(newPath()), await sampleLine(), tenants(1000)];
    const counts = new Map<string, number>();
    async function commit(): Promise<void> {
      const atomic = kv.atomic();
      for (const { tenantId } of range(32).map(next)) {
        const seq = counts.get(tenantId) ?? 0;
        counts.set(tenantId, seq + 1);
        const key = (...parts: Deno.KvKey) => ["damper", tenantId, ...parts];
        for (const n of range(3)) atomic.check({ key: key("entry", 1e9 + n), versionstamp: null });
        atomic.set(key("entry", seq), line).set(key("head"), line.subarray(0, 85));
      }
      await atomic.commit();
    }
    await load(1, FILL / 32, commit)();
    return async () => 32 * await load(1, 50, commit)();
  },
  loneRead: () => load(1, 200, app(database()).read),
  loneWrite: () => load(1, 100, app(database()).write),
  async verify() {
    const { gov, read } = app(database());
    await load(500, ENTRIES, read)();
    return async () => (await gov.audit.verify()).valid ? ENTRIES : NaN;
  },
  /** Bare Postgres: one prepared insert of 64 rows at a time, each as large as a read's entry. */
  async floor() {
    const line = await sampleLine();
    const pool = new Pool({ connectionString: process.env.BENCH_URL });
    await pool.query("CREATE TABLE bare (seq bigint PRIMARY KEY, line bytea)");
    const text = `INSERT INTO bare VALUES ${
      range(64).map((n) => `($${2 * n + 1}, $${2 * n + 2})`)
    }`;
    let seq = 0;
    const insert = () =>
      pool.query({ name: "bare", text, values: range(64).flatMap(() => [seq++, line]) });
    return async () => 64 * await load(1, 100, insert)();
  },
};

const PATHS = {
  read: "Reads",
  write: "Side effects",
  random: "Side effects, random keys",
  manyRead: "Reads on 1,000 chains",
  loneRead: "A read alone",
  loneWrite: "A side effect alone",
  verify: "`verify()`",
};

export async function chains(): Promise<void> {
  table("Chains in one process", "Path", "Calls a second", "On one chain", "Ratio");
  const names = ["read", "write", "manyRead", "manyWrite", "mostRead", "manyFloor"] as const;
  const of = await ratesApart(onDeno(SCRIPT), names, 5, 2);
  row("Reads, 1,000 tenants", of.manyRead, of.read, of.manyRead / of.read);
  row("Bare KV with the same commits", of.manyFloor, of.read, of.manyFloor / of.read);
  row("Reads, 10,000 tenants", of.mostRead, of.read, of.mostRead / of.read);
  row("Side effects, 1,000 tenants", of.manyWrite, of.write, of.manyWrite / of.write);
}

/** A new database for each name, or nothing if Postgres is not installed. */
async function databases(names: string[], stack: AsyncDisposableStack) {
  if (!postgresPrograms()) return console.log("\nSkipped: install Debian's postgresql.");
  const server = stack.use(await startPostgres());
  const envs: Record<string, { BENCH_URL: string }> = {};
  for (const name of names) envs[name] = { BENCH_URL: await server.createDatabase() };
  return envs;
}

export async function postgres(): Promise<void> {
  await using stack = new AsyncDisposableStack();
  const names = ["floor", ...Object.keys(PATHS)];
  const envs = await databases(names, stack);
  if (!envs) return;
  table("Postgres", "Path", "A second", "Bare inserts a second", "Ratio");
  const of = await ratesApart((name) => onDeno(SCRIPT, envs[name])(name), names, 7, 2);
  for (const [name, path] of Object.entries(PATHS)) {
    row(path, of[name], of.floor, of[name] / of.floor);
  }
}

export async function replicas(): Promise<void> {
  for (const call of ["read", "write"]) {
    await using stack = new AsyncDisposableStack();
    const names = [`${call}OwnChains`, `${call}OneChain`];
    const envs = await databases(names, stack);
    if (!envs) return;
    const [own, one] = names.map((name) => {
      const works = range(REPLICAS).map((n) =>
        workApart(onDeno(SCRIPT, { ...envs[name], BENCH_REPLICA: `${n}` }), name, stack)
      );
      return async () => (await Promise.all(works.map((work) => work()))).reduce((a, b) => a + b);
    });
    const of = await rates({ own, one }, 5, 2);
    if (call === "read") {
      table("Three replicas on Postgres", "Path", "Calls a second", "On one chain", "Ratio");
    }
    row(
      `${call === "read" ? "Reads" : "Side effects"}, 2,000 tenants`,
      of.own,
      of.one,
      of.own / of.one,
    );
  }
}

export async function node(): Promise<void> {
  using dir = tempDir();
  const cwd = await installForNode(dir.path);
  for (const store of ["local KV", "Postgres"]) {
    await using stack = new AsyncDisposableStack();
    const names = Object.keys(PATHS).flatMap((name) => [`deno ${name}`, `node ${name}`]);
    const envs = store === "Postgres" ? await databases(names, stack) : {};
    if (!envs) return;
    const start: Start = (both) => {
      const [[runtime, name], env] = [both.split(" "), envs[both]];
      if (runtime === "deno") return onDeno(SCRIPT, env)(name);
      const args = [SCRIPT.replace(/ts$/, "js"), name];
      const pipes = { stdin: "piped", stdout: "piped", stderr: "piped" } as const;
      return new Deno.Command("node", { args, cwd, env, ...pipes }).spawn();
    };
    table(`Node, on ${store}`, "Path", "Node a second", "Deno a second", "Ratio");
    const of = await ratesApart(start, names, 5, 2);
    for (const [name, path] of Object.entries(PATHS)) {
      const [onNode, onDeno] = [of[`node ${name}`], of[`deno ${name}`]];
      row(path, onNode, onDeno, onNode / onDeno);
    }
  }
}

if (import.meta.main) await contend(CONTENDERS);
