// The inbox where it needs a real server or the last release: late commits, and old requests.
import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { createDashboard } from "../../dashboard/mod.ts";
import { govern, type KvSource } from "../../mod.ts";
import type { Hono } from "../npm/hono.ts";
import { Pool } from "../npm/pg.ts";
import {
  boss,
  eventually,
  fail,
  keyed,
  order,
  refundTool,
  refused,
  tempDir,
  user,
} from "../support/basics.ts";
import { browserOf, TOKEN } from "../support/dashboard.ts";
import { serveKv } from "../support/kv_server.ts";
import { startPostgres } from "../support/postgres.ts";
import { inRepo } from "../support/process.ts";
import { sh } from "./support.ts";

const unsanitized = { sanitizeOps: false, sanitizeResources: false };

/** A store whose commits can be held back on the server, until what `stall` gives is called. */
type Stallable = AsyncDisposable & { kv: KvSource; stall(): Promise<() => unknown> };

const STORES: Record<string, () => Promise<Stallable> | Stallable> = {
  "remote KV"() {
    let held: Promise<undefined> | undefined;
    const server = serveKv({ onWrite: () => held });
    return {
      kv: server.url,
      stall() {
        const { promise, resolve } = Promise.withResolvers<undefined>();
        held = promise;
        return Promise.resolve(() => resolve(undefined));
      },
      [Symbol.asyncDispose]: () => server[Symbol.asyncDispose](),
    };
  },
  async Postgres() {
    const server = await startPostgres();
    const kv = await server.createDatabase();
    const pool = new Pool({ connectionString: kv });
    return {
      kv,
      async stall() {
        const client = await pool.connect();
        const { rows: [{ name }] } = await client.query(
          "SELECT relid::regclass AS name FROM pg_stat_user_tables",
        );
        await client.query(`BEGIN; LOCK TABLE ${name} IN EXCLUSIVE MODE`);
        return () => client.query("COMMIT").finally(() => client.release());
      },
      [Symbol.asyncDispose]: () => pool.end().then(() => server[Symbol.asyncDispose]()),
    };
  },
};

for (const [name, open] of Object.entries(STORES)) {
  Deno.test(
    `${name}: a decision that lands late is first not known, and then shown`,
    unsanitized,
    async () => {
      await using store = await open();
      await using gov = govern({ kv: store.kv, deadlineMs: 3000 });
      await using app = createDashboard<Hono>({ gov, token: TOKEN });
      const { get, post } = browserOf(app, "token");
      const { call, effects } = refundTool(gov, {
        ...keyed,
        approval: true,
        execute: () => fail(),
      });
      const { ref } = await refused(call(), "approval_pending");

      async function sendLate(path: string, form: Record<string, string>, outcome: string) {
        await get(path);
        const release = await store.stall();
        const { status, text } = await post(path, form);
        const source = /data-source="([^"]+)"/.exec(text)![1].replaceAll("&amp;", "&");
        await release();
        assertEquals(status, 503);
        assertStringIncludes(text, "It is not known yet whether your answer was saved");
        assert(!text.includes("was not saved"));
        await eventually(async () => (await get(source)).text.includes(outcome));
        assert(!(await get(source)).text.includes("It is not known yet"));
        assertEquals((await post(path, form)).status, 303);
      }
      await sendLate(`/approvals/${ref}`, { choice: "approve", id: "form-1" }, "Approved by");
      await gov.approvals.resumeDecided(() => {});
      const { claimId } = (await gov.approvals.get(ref))!;
      await sendLate(`/claims/${claimId}`, { choice: "done", reason: "Paid." }, "Settled as done");
      const actions = (await gov.audit.entries()).map(({ args }) => Object(args).action);
      assertEquals({ actions: actions.filter(Boolean), effects }, {
        actions: ["approve", "done"],
        effects: [order],
      });
    },
  );
}

const FORMAT_2 = "82f68c6";
/** A shallow clone lacks it, and the tests are then reported as ignored. */
const hasHistory =
  new Deno.Command("git", { args: ["cat-file", "-e", FORMAT_2], cwd: inRepo("") }).outputSync()
    .success;

for (const key of [{}, { hmacKey: "k" }]) {
  Deno.test(
    `requests of format 2 are listed with their history, ${key.hmacKey ? "with" : "without"} a key`,
    { ...unsanitized, ignore: !hasHistory },
    async () => {
      using dir = tempDir();
      await sh(inRepo(""), `git archive ${FORMAT_2} mod.ts lib | tar -x -C ${dir.path}`);
      const options = { kv: `${dir.path}/a.db`, chain: () => "acme", ...key };
      const old = (await import(`file://${dir.path}/mod.ts`)).govern(options);
      const { call } = refundTool(old, {
        ...keyed,
        approval: () => ({ approvers: 2 }),
        execute: ({ id }: typeof order) => id === "edited" ? "paid" : fail(),
      });
      const carol = user("carol", { roles: ["approver"] });
      const refs: Record<string, string> = {};
      for (const id of ["waiting", "edited", "held", "settled"]) {
        refs[id] = (await refused(call({ id, cents: 900 }), "approval_pending")).ref;
      }
      await old.approvals.decide(refs.edited, { by: carol, approve: true });
      await old.approvals.decide(refs.edited, { by: boss, args: { id: "edited", cents: 700 } });
      for (const id of ["edited", "settled", "held"]) {
        for (const by of [boss, carol]) await old.approvals.decide(refs[id], { by, approve: true });
        await old.approvals.resume(refs[id]).catch(() => {});
        if (id !== "settled") continue;
        await old.claims.settle((await old.claims.list())[0].id, { by: boss, done: true });
      }
      await old.close();

      await using gov = govern(options);
      const { counts } = await gov.approvals.search({ approver: "boss", text: "00" });
      assertEquals(counts, { needsMe: 1, waitingForOthers: 0, decided: 3 });
      const { versions: [first, second], result } = (await gov.approvals.history(refs.edited))!;
      assertEquals(
        { args: first.args, voided: first.votes[0].by, changed: second.changed, result },
        {
          args: { id: "edited", cents: 900 },
          voided: "carol",
          changed: [["cents"]],
          result: "paid",
        },
      );
      const held = (await gov.approvals.get(refs.held))!;
      assertEquals(
        { outcomeUnknown: held.outcomeUnknown, claimId: held.claimId },
        { outcomeUnknown: true, claimId: (await gov.claims.list())[0].id },
      );
      assertEquals((await gov.approvals.get(refs.settled))!.state, "done");
    },
  );
}
