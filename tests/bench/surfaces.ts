import * as v from "valibot";
import { createDashboard } from "../../dashboard/mod.ts";
import { backUp } from "../../lib/admin.ts";
import { createCheckpoint, generateSigningKeys, proveEntry } from "../../lib/audit.ts";
import { eventually, fail, range } from "../support/basics.ts";
import { chat as conversation } from "../support/flue.ts";
import { aiChat } from "../support/hosts.ts";
import { run, serve } from "../support/process.ts";
import { app, context, load, median, newPath, row, table, times } from "./measure.ts";

export async function startup(): Promise<void> {
  table("Start-up", "Path", "ms");
  const samples = [];
  for (const _ of range(7)) samples.push(Number((await run("tests/bench/import.ts")).out));
  row("Importing `mod.ts`, cached", median(samples));
}

const keys = generateSigningKeys("example.com/bench");
const env = { DAMPER_SIGNING_KEY: keys.signingKey, DAMPER_VERIFIER_KEY: keys.verifierKey };

/** Runs a command, which must succeed. */
export async function damper(args: string, more: Record<string, string> = {}): Promise<void> {
  const { code, err } = await run("lib/cli/mod.ts", args.split(" "), { env: { ...env, ...more } });
  if (code) fail(`${args}: ${err}`);
}

export async function commands(): Promise<void> {
  table(
    "Commands, with the process's start",
    "Command",
    "ms at 1,000 entries",
    "ms at 10,000",
    "Ratio",
  );
  const [small, large] = await Promise.all([1000, 10_000].map(async (size) => {
    await using filled = app();
    await load(500, size, filled.read)();
    await createCheckpoint(filled.gov.audit, { signingKey: keys.signingKey });
    const [file, proof, backup] = [newPath("jsonl"), newPath("txt"), newPath("backup")];
    await backUp(filled.kv, backup);
    Deno.writeTextFileSync(proof, await proveEntry(filled.gov.audit, 7));
    await damper(`export --kv ${filled.kv} --out ${file}`);
    return { kv: filled.kv, file, proof, backup };
  }));
  const all: Record<string, (at: typeof small) => Promise<unknown>> = {
    verify: ({ kv }) => damper(`verify --kv ${kv}`),
    "verify <file>": ({ file }) => damper(`verify ${file}`),
    tail: ({ kv }) => damper(`tail --kv ${kv}`),
    export: ({ kv }) => damper(`export --kv ${kv} --out ${newPath()}`),
    import: ({ file }) => damper(`import ${file} --kv ${newPath()}`),
    keygen: () => damper("keygen a"),
    checkpoint: ({ kv }) => damper(`checkpoint --kv ${kv}`),
    prove: ({ kv }) => damper(`prove 7 --kv ${kv}`),
    "check-proof": ({ proof }) => damper(`check-proof ${proof}`),
    claims: ({ kv }) => damper(`claims --kv ${kv}`),
    dashboard: async ({ kv }) =>
      (await serve("dashboard/main.ts", ["--kv", kv, "--port", "0"]))[Symbol.asyncDispose](),
    backup: ({ kv }) => damper(`backup --kv ${kv} --out ${newPath()}`),
    restore: ({ backup }) => damper(`restore ${backup} --kv ${newPath()}`),
    "erase, with compaction": ({ kv }) =>
      damper(`erase --kv ${kv} --contains o-100001 --by ops --yes`),
    "adopt-key": ({ kv }) => damper(`adopt-key --kv ${kv}`, { DAMPER_HMAC_KEY: "k" }),
  };
  for (const [name, command] of Object.entries(all)) {
    const ms = await times({ small: () => command(small), large: () => command(large) }, 1);
    row(`\`${name}\``, ms.small, ms.large, ms.large / ms.small);
  }
}

/** Each page of a log of `size` entries, of which ten have the request id `rare`. */
export function pagesOf(size: number): Record<string, string> {
  return {
    "The overview": "/",
    "The first page": "/entries",
    "The calls": "/calls",
    "A deep page": `/entries?before=${size / 10}`,
    "An entry": `/entries/${size / 2}`,
    "A filter with ten matches": "/entries?requestId=rare",
    "The inbox": "/approvals",
    "`/api/status`": "/api/status",
    "`/api/entries`": "/api/entries",
  };
}

/** Fills an app's log for {@linkcode pagesOf}. */
export async function fill(
  { gov, read, lookup }: ReturnType<typeof app>,
  size: number,
  afterEach = () => {},
): Promise<void> {
  const rare = gov.withContext({
    actor: { id: "a", roles: [] },
    tenantId: "acme",
    scopes: ["*"],
    requestId: "rare",
  });
  for (const _ of range(10)) {
    await load(64, size / 10 - 1, read)();
    await rare.call(lookup, { id: "o-1" });
    afterEach();
  }
}

export async function pages(): Promise<void> {
  table("Dashboard", "Page", "ms at 3,000 entries", "ms at 30,000", "Ratio");
  await using stack = new AsyncDisposableStack();
  const [small, large] = await Promise.all([3000, 30_000].map(async (size) => {
    const filled = stack.use(app());
    await fill(filled, size);
    const dashboard = stack.use(createDashboard({ kv: filled.kv, token: "t" }));
    const get = async (path: string) =>
      await (await dashboard.request(path, { headers: { authorization: "Bearer t" } })).text();
    await eventually(async () => JSON.parse(await get("/api/status")).valid);
    return {
      get,
      paths: { ...pagesOf(size), "The whole log as CSV": "/export?format=csv" } as Record<
        string,
        string
      >,
    };
  }));
  for (const name in small.paths) {
    const ms = await times({
      small: () => small.get(small.paths[name]),
      large: () => large.get(large.paths[name]),
    }, name.includes("CSV") ? 1 : 15);
    row(name, ms.small, ms.large, ms.large / ms.small);
  }
}

/** A turn with one call, on the same tools and messages through each of the AI SDK's two entry points. */
export async function chatTurns(): Promise<void> {
  table(
    "A chat's turn",
    "Tools",
    "Messages",
    "Containment",
    "`toAiTools`, ms",
    "`governChat`, ms",
    "Ratio",
  );
  const sizes = [[10, 1], [100, 1], [1, 20], [1, 200]];
  for (const [count, length] of sizes) {
    const containment = length > 1 ? "enforce" as const : undefined;
    await using one = app({ containment });
    const spec = { description: "A tool.", parameters: v.object({ id: v.string() }), execute() {} };
    const others = range(count - 1).map((n) => one.gov.tool({ ...spec, name: `tool_${n}` }));
    const history = range(length - 1).map((n) => (
      { role: n % 2 ? "assistant" : "user", content: `About order o-${n}. `.repeat(10) } as const
    ));
    const turn = (isChat: boolean) => async () => {
      const chat = aiChat(one.gov, [one.lookup, ...others], context, { isChat });
      chat.messages.push(...history);
      const words = crypto.randomUUID();
      // Without `governChat`, the app must store the user's words itself.
      if (containment && !isChat) {
        await one.gov.run(context, () => one.gov.vouch(conversation("c-1"), words));
      }
      await chat.call("lookup_order", { id: "o-1" }, undefined, words);
    };
    const ms = await times({ tools: turn(false), chat: turn(true) }, 401);
    row(`${count}`, `${length}`, containment ?? "off", ms.tools, ms.chat, ms.chat / ms.tools);
  }
}
