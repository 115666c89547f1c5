// Follows "Going to production" and "Restoring" on a real Postgres, in a real shell.
import { assert, assertEquals, assertMatch, assertStringIncludes } from "@std/assert";
import type { Finding } from "../../lib/admin.ts";
import { govern } from "../../mod.ts";
import { keyed, refundTool, tempDir, user } from "../support/basics.ts";
import { paste } from "../support/paste.ts";
import { PASSWORD, startPostgres } from "../support/postgres.ts";
import { inRepo, RESOLUTION } from "../support/process.ts";
import { codeBlocks } from "./support.ts";

let server: Awaited<ReturnType<typeof startPostgres>>;
Deno.test.beforeAll(async () => void (server = await startPostgres()));
Deno.test.afterAll(() => server[Symbol.asyncDispose]());

/** Uses the page's app: a call that is approved and then runs by itself, and the readiness check. */
const TRAFFIC = `
const as = (id: string, roles: string[]) => ({ actor: { id, roles }, tenantId: "acme", scopes: ["order:*"] });
const { ref } = await gov.withContext(as("alice", [])).call(refund, { orderId: "o-1", cents: 20000 })
  .catch((error) => error);
await gov.approvals.decide(ref, { by: as("boss", ["approver"]), approve: true });
while ((await gov.approvals.get(ref))!.state !== "done") await new Promise((go) => setTimeout(go, 50));
console.log("readyz", (await app.request("/audit/readyz")).status);
await gov.close();
Deno.exit();`;

Deno.test("Going to production takes a new app to a clean doctor", async () => {
  using dir = tempDir();
  const script = codeBlocks("docs/production.md").map(({ language, file, text }) => {
    if (!file) return language === "sh" ? text : "";
    const source = text.replace('"@damper/damper"', `"${inRepo("mod.ts")}"`)
      .replace("@damper/damper/dashboard", inRepo("dashboard/mod.ts"));
    Deno.writeTextFileSync(`${dir.path}/${file}`, source + TRAFFIC);
    return `${Deno.execPath()} run -qA ${RESOLUTION.join(" ")} ${file}\n`;
  });
  const env = { NODE_ENV: "production", DAMPER_KV: await server.createDatabase() };
  const printed = await paste(dir.path, 0, script.join(""), env);
  assertStringIncludes(printed, "readyz 200");
  assertMatch(printed, /\nNOTE: The last checkpoint of "default" .*\n\nNothing needs fixing\.\n$/);
});

Deno.test("doctor's commands work as printed, on the database that was named", async () => {
  using dir = tempDir();
  const kv = await server.createDatabase();
  {
    await using gov = govern({ kv, chain: "shop" });
    await refundTool(gov, { name: "it's open", scope: undefined, unsafeAllowUnauthorized: true })
      .call();
  }
  const env = { DAMPER_KV: await server.createDatabase(), PGPASSWORD: PASSWORD };
  const doctor = `damper doctor --kv ${kv} --chain shop`;
  const printed = await paste(dir.path, 1, `${doctor} --json`, env);
  assert(!printed.includes(PASSWORD));
  const findings: Finding[] = JSON.parse(printed).findings;
  const [first, ...rest] = findings.map(({ commands = [] }) => commands.join("\n"));
  const script = [first, "export DAMPER_HMAC_KEY_FILE=hmac.key", ...rest, doctor];
  assertStringIncludes(await paste(dir.path, 0, script.join("\n"), env), "Nothing needs fixing.");
});

Deno.test("the steps that restore prints lead to a verified log that signs again", async () => {
  using dir = tempDir();
  const [kv, restored] = [await server.createDatabase(), await server.createDatabase()];
  const env = { DAMPER_KV: kv, DAMPER_HMAC_KEY: "k", DAMPER_SIGNING_KEY_FILE: "signing.key" };
  const options = { hmacKey: "k", chain: ({ tenantId }: { tenantId: string }) => tenantId };
  await using gov = govern({ kv, ...options });
  const { call } = refundTool(gov, keyed);
  await call({ id: "o-1", cents: 1 }, user("alice"));
  await call({ id: "o-2", cents: 1 }, user("bob"));
  const before = `damper keygen example.com/audit --out signing.key > log.pub
    damper checkpoint --all --out monday
    damper backup --out monday.backup`;
  await paste(dir.path, 0, before, env);
  await call({ id: "o-3", cents: 1 }, user("carol", { tenantId: "globex" }));
  await gov.erase({ actorId: "alice" }, { by: user("ops", { roles: ["admin"] }) });
  const after = `damper checkpoint --all --previous monday --out tuesday > /dev/null
    damper tail --all --json --cursor cursor > shipped.jsonl
    damper restore monday.backup --kv ${restored}`;
  const printed = await paste(dir.path, 0, after, env);
  assert(!printed.includes(PASSWORD));

  const steps = printed.match(/^ +damper .*/gm)!.join("\n")
    .replace("LATER_LOG", "shipped.jsonl --yes")
    .replaceAll("LAST_CHECKPOINTS", "tuesday")
    .replace("NEW_CHECKPOINTS", "wednesday");
  const done = await paste(dir.path, 0, steps, { ...env, PGPASSWORD: PASSWORD });
  assertStringIncludes(done, "globex: lost, because it started after the backup");
  assertStringIncludes(done, "Nothing needs fixing.");

  await using copy = govern({ kv: restored, ...options });
  const people = (await copy.chain("acme").entries()).map(({ actorId }) => actorId);
  assertEquals({ alice: people.includes("alice"), bob: people.includes("bob") }, {
    alice: false,
    bob: true,
  });
  const record = (await copy.audit.entries()).find(({ tool }) => tool === "damper.restore")!;
  assertEquals(Object.keys(Object(record.args).lostChains), ["globex"]);
  const verify = "damper verify --all --verifier-key log.pub --checkpoint";
  const later = `damper checkpoint --all --previous wednesday --out thursday
    damper erase-again --from ${kv} --by ops --yes
    unset DAMPER_HMAC_KEY
    ${verify} thursday
    damper verify --chain acme --verifier-key log.pub --checkpoint monday/acme.checkpoint`;
  await paste(dir.path, 0, later, { ...env, DAMPER_KV: restored });
  await paste(dir.path, 1, `${verify} tuesday`, { ...env, DAMPER_KV: restored });
});
