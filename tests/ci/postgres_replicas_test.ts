import { assertEquals } from "@std/assert";
import { KvAuditLog, shipLog } from "../../lib/audit.ts";
import { govern } from "../../mod.ts";
import { input, range, tempDir } from "../support/basics.ts";
import { startPostgres } from "../support/postgres.ts";

Deno.test("three replicas on Postgres write to the same chains, and each entry is shipped once", async () => {
  using dir = tempDir();
  await using server = await startPostgres();
  await using stack = new AsyncDisposableStack();
  const kv = await server.createDatabase();
  const options = { kv, hmacKey: "the key of every replica", deadlineMs: 60_000 };
  const replicas = range(3).map(() =>
    stack.use(govern({ ...options, chain: (ctx) => ctx.tenantId }))
  );
  // More chains than share one query for their ends.
  const tenants = range(150).map((n) => `tenant-${n}`);
  const log = stack.use(new KvAuditLog({ kv }));
  const shipped = new Map(tenants.map((tenantId) => [tenantId, [] as unknown[]]));
  for (const _ of range(2)) {
    await Promise.all(
      replicas.flatMap((gov) =>
        tenants.map((tenantId) => gov.chain(tenantId).append(input({ tenantId })))
      ),
    );
    await shipLog(log, {
      cursor: `${dir.path}/cursor`,
      write: (records) =>
        records.forEach(({ chain, entry }) => shipped.get(chain)!.push(entry?.seq)),
    });
  }
  for (const tenantId of tenants) {
    assertEquals(shipped.get(tenantId), range(6));
    assertEquals(await replicas[0].chain(tenantId).verify(), { valid: true });
  }
});
