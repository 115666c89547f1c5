// The dashboard's pages on a real Postgres and on remote KV. `node_test.ts` runs them on Node.
import { assert, assertStringIncludes } from "@std/assert";
import { refundTool } from "../support/basics.ts";
import { runPrinted } from "../support/dashboard_commands.ts";
import { serveKv } from "../support/kv_server.ts";
import { PASSWORD, startPostgres } from "../support/postgres.ts";
import { openService, testServicePages } from "../support/service_pages.ts";

let server: Awaited<ReturnType<typeof startPostgres>>;
Deno.test.beforeAll(async () => void (server = await startPostgres()));
Deno.test.afterAll(() => server[Symbol.asyncDispose]());

testServicePages("Postgres", () => server.createDatabase());
testServicePages("Remote KV", (stack) => {
  const remote = serveKv();
  stack.defer(() => remote[Symbol.asyncDispose]());
  return remote.url;
});

Deno.test("the repair commands for Postgres work as printed, and show no password", async () => {
  await using s = await openService(() => server.createDatabase());
  await refundTool(s.gov).call();
  await s.change("acme", (text) => text.replace("alice", "eve"));
  const { text } = await s.dashboard().get("/");
  assert(!text.includes(PASSWORD) && text.includes("PGPASSWORD"));
  assertStringIncludes(
    (await runPrinted(text, { PGPASSWORD: PASSWORD })).at(-1)!,
    "is now only in",
  );
});
