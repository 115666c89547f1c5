import { assertEquals, assertStringIncludes } from "@std/assert";
import { hash } from "node:crypto";
import { generateSigningKeys } from "../../lib/audit.ts";
import { govern } from "../../mod.ts";
import { dump, keyed, order, refundTool, refused, user } from "../support/basics.ts";
import { tamper } from "../support/dashboard.ts";
import { shell } from "../support/shell.ts";

async function withTenants() {
  const sh = shell();
  const kv = `${sh.path}/a.db`;
  await using gov = govern({ kv, chain: (ctx) => ctx.tenantId });
  await using billing = govern({ kv, chain: "billing" });
  const { call } = refundTool(gov, keyed);
  for (const tenantId of ["acme", "Big Co", "globex"]) await call(order, user("pat", { tenantId }));
  await refundTool(billing).call(order, user("pat"));
  const damper = (code: number, args: string | string[], env = {}) =>
    sh.damper(code, args, { DAMPER_KV: kv, ...env });
  return { ...sh, kv, damper };
}

Deno.test("verify and checkpoint take all chains, and miss neither a changed one nor one that is gone", async () => {
  using sh = await withTenants();
  const { signingKey, verifierKey } = generateSigningKeys("example.com/log");
  const env = { DAMPER_SIGNING_KEY: signingKey, DAMPER_VERIFIER_KEY: verifierKey };
  assertStringIncludes(await sh.damper(0, ["verify", "--chain", "Big Co"]), "Valid: 2 entries");
  await sh.damper(0, "checkpoint --all --out monday", env);
  assertStringIncludes(
    await sh.damper(0, "verify --all --checkpoint monday", env),
    "4 valid, 0 broken",
  );

  using kv = await Deno.openKv(sh.kv);
  await tamper(kv, 0, "pat", "eve", "globex");
  for (const chain of ["acme", "billing"]) {
    for await (const { key } of kv.list({ prefix: ["damper", chain] })) await kv.delete(key);
  }
  const broken = async (args: string) =>
    JSON.parse(await sh.damper(1, `${args} --all --json`, env)).chains
      .map(({ chain, valid }: Record<string, unknown>) => valid === false && chain);
  assertEquals(await broken("verify"), ["acme", "globex", false]);
  assertEquals(await broken("verify --checkpoint monday"), ["acme", "billing", "globex", false]);
  assertEquals(await broken("checkpoint --previous monday --out tuesday"), [
    "acme",
    "billing",
    "globex",
    false,
  ]);
  assertEquals(await broken("verify --checkpoint tuesday"), ["acme", "billing", "globex", false]);

  Deno.mkdirSync(`${sh.path}/empty`);
  assertStringIncludes(await sh.damper(2, "verify --all --checkpoint empty", env), "no checkpoint");
  Deno.removeSync(`${sh.path}/tuesday/globex.checkpoint`);
  assertStringIncludes(
    await sh.damper(1, "verify --all --checkpoint tuesday", env),
    "Without a checkpoint in the folder: 1, such as globex",
  );
});

Deno.test("erase covers an app's chains, and with --all every app's", async () => {
  using sh = await withTenants();
  const erase = "erase --contains o-1 --by ops --yes";
  assertStringIncludes(await sh.damper(2, `${erase} --chain acme`), "--tenant");
  assertStringIncludes(await sh.damper(0, `${erase} --tenant globex`), 'chain "globex": 2 entries');
  assertStringIncludes(await sh.damper(0, `${erase} --all`), "billing: Erased 2 entries");
  await sh.damper(0, "verify --all");
  using kv = await Deno.openKv(sh.kv);
  assertEquals((await dump(kv)).includes("o-1"), false);
});

Deno.test("the other commands know a tenant's chain", async () => {
  using sh = await withTenants();
  await sh.damper(0, "disable --tenant acme --by ops");
  assertStringIncludes(await sh.damper(0, "tail --chain acme"), "damper.switch");
  await sh.damper(0, "prune --chain globex --before 2999-01-01 --archive old.jsonl --by ops --yes");
  assertStringIncludes(await sh.damper(0, "recover --chain acme --to acme-2"), '"chain" function');
  const env = { DAMPER_HMAC_KEY: "a key" };
  await sh.damper(0, "adopt-key", env);
  await using gov = govern({ kv: sh.kv, hmacKey: "a key", chain: (ctx) => ctx.tenantId });
  const { call, effects } = refundTool(gov, keyed);
  await call(order, user("pat", { tenantId: "Big Co" }));
  assertEquals([effects, await gov.chain("globex").verify()], [[], { valid: true }]);
});

Deno.test("no command takes one chain for all, or all for one", async () => {
  using sh = await withTenants();
  const env = { DAMPER_SIGNING_KEY: generateSigningKeys("example.com/log").signingKey };
  const prune = "prune --before 2999-01-01 --archive old --by ops --yes";
  for (const args of ["tail", "export", "checkpoint", "prove 0", "recover --to new", prune]) {
    assertStringIncludes(await sh.damper(2, args, env), "Tenants have their own chains");
  }
  for (const args of ["disable --tool refund --by ops", "claims", "repair", "adopt-key"]) {
    assertStringIncludes(await sh.damper(2, `${args} --chain acme`), "a tenant's chain");
  }
  assertStringIncludes(await sh.damper(2, "claims --chain typo"), "has no entries");
  assertStringIncludes(await sh.damper(0, "verify"), "3 valid, 0 broken");

  assertStringIncludes(
    await sh.damper(0, "prune --all --before 2999-01-01 --by o --dry-run"),
    "drop 2 entries",
  );
  await sh.damper(0, `${prune} --all`);
  assertEquals([...Deno.readDirSync(`${sh.path}/old`)].length, 4);
  assertStringIncludes(await sh.damper(0, "verify old/acme.jsonl"), "Valid: 2 entries");
  using kv = await Deno.openKv(sh.kv);
  await tamper(kv, 2, "operator", "eve", "globex");
  assertStringIncludes(await sh.damper(1, "verify"), "globex: BROKEN");
});

for (const chain of ["globex", "billing"]) {
  Deno.test(`a broken chain is recovered and archived, and then all is green and erasable (${chain})`, async () => {
    using sh = await withTenants();
    using kv = await Deno.openKv(sh.kv);
    await kv.delete(["damper", chain, "entry", 1]);
    const [recover, erase] = [
      `recover --chain ${chain} --to new`,
      "erase --all --contains o-1 --by o --yes",
    ];
    const archive = `${recover} --archive old.jsonl --yes`;
    assertStringIncludes(await sh.damper(2, archive), "recover the chain first");
    await sh.damper(0, recover);
    assertStringIncludes(await sh.damper(2, `${recover}er`), 'goes on as "new"');
    assertStringIncludes(await sh.damper(2, `${recover} --archive old.jsonl`), "Add --yes");
    await sh.damper(1, "verify --all");
    assertStringIncludes(await sh.damper(2, erase), `"${chain}"`);
    await sh.damper(0, archive);
    assertStringIncludes(await sh.damper(2, archive), "archived already");
    assertStringIncludes(await sh.damper(2, `recover --chain new --to ${chain}`), "in use");
    await using stale = govern({ kv, chain: () => chain });
    await refused(refundTool(stale).call(), "audit_unavailable");
    assertEquals(JSON.parse(sh.read("old.jsonl")).outcome, "executing");
    const sha256 = hash("sha256", sh.read("old.jsonl"));
    assertStringIncludes(await sh.damper(0, "tail --chain new --json"), sha256);
    assertStringIncludes(await sh.damper(0, "verify --all"), "5 valid, 0 broken");
    await sh.damper(0, erase);
    assertEquals((await dump(kv)).includes("o-1"), false);
  });
}

for (const act of ["erase", "prune"]) {
  Deno.test(`a forged ${act} under an unknown key does not pass with a checkpoint`, async () => {
    using sh = shell();
    const { signingKey, verifierKey } = generateSigningKeys("example.com/log");
    const env = {
      DAMPER_KV: "a.db",
      DAMPER_SIGNING_KEY: signingKey,
      DAMPER_VERIFIER_KEY: verifierKey,
      DAMPER_HMAC_KEY: "k",
    };
    await using gov = govern({ kv: `${sh.path}/a.db`, hmacKey: "k" });
    await refundTool(gov).call();
    sh.write("monday", await sh.damper(0, "checkpoint", env));
    await gov[act as "erase"]({ before: new Date(Date.now() + 1000) }, {
      by: user("ops", { roles: ["admin"] }),
    });
    using kv = await Deno.openKv(`${sh.path}/a.db`);
    await tamper(kv, 2, (await gov.audit.status()).keyId!, "0".repeat(12));
    await sh.damper(2, "verify", env);
    // After the prune, no entry is left to show that the chain never changed to that key.
    await sh.damper(act === "prune" ? 2 : 1, "verify --checkpoint monday", env);
  });
}

Deno.test("adopt-key changes no chain if one of them is broken", async () => {
  using sh = await withTenants();
  using kv = await Deno.openKv(sh.kv);
  await tamper(kv, 0, "pat", "eve", "globex");
  const before = await dump(kv);
  assertStringIncludes(await sh.damper(2, "adopt-key", { DAMPER_HMAC_KEY: "k" }), '"globex"');
  assertEquals(await dump(kv), before);
  await sh.damper(0, "disabled --chain billing");
});
