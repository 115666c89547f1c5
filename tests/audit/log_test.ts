import { assert, assertEquals, assertRejects, assertThrows } from "@std/assert";
import { createHash, createHmac } from "node:crypto";
import {
  type AuditLog,
  GENESIS_HASH,
  HashChainAuditLog,
  hashEntry,
  InMemoryAuditLog,
  KvAuditLog,
  verifyChain,
} from "../../lib/audit.ts";
import { govern, GovernanceConfigError } from "../../mod.ts";
import { fc } from "../npm/fast_check.ts";
import {
  capturedErrors,
  eventually,
  fail,
  input,
  range,
  refundTool,
  tempDir,
} from "../support/basics.ts";
import { hostileValues } from "../support/hostile.ts";
import { inRepo } from "../support/process.ts";

const KINDS: Record<string, (dir: string, options?: { hmacKey?: string }) => AuditLog> = {
  memory: (_, options) => new InMemoryAuditLog(options),
  file: (dir, options) => new HashChainAuditLog({ path: `${dir}/a.jsonl`, ...options }),
  kv: (dir, options) => new KvAuditLog({ kv: `${dir}/a.db`, ...options }),
};

for (const [kind, open] of Object.entries(KINDS)) {
  Deno.test(`the ${kind} log chains concurrent appends densely`, async () => {
    using dir = tempDir();
    await using log = open(dir.path, { hmacKey: "k" });
    assertEquals([await log.verify(), await log.entries()], [{ valid: true }, []]);
    const stored = await Promise.all(range(1200).map((n) => log.append(input({ args: n }))));
    assertEquals(stored.map((entry) => entry.seq), range(1200));
    assertEquals(stored[0].prevHash, GENESIS_HASH);
    assertEquals(await log.entries(), stored);
    assertEquals(
      await Array.fromAsync(log.stream({ from: 1100, to: 1102 })),
      stored.slice(1100, 1102),
    );
    assertEquals([await log.verify(), await verifyChain(stored, "k")], [{ valid: true }, {
      valid: true,
    }]);
    const { hash, keyId } = stored[1199];
    assertEquals(await log.status(), { count: 1200, headHash: hash, keyId });
  });

  Deno.test(`whatever the ${kind} log stores verifies`, async () => {
    using dir = tempDir();
    await using log = open(dir.path);
    const { doubled: _, sparse: __, ...hostile } = hostileValues();
    const anything = fc.anything({ withBigInt: true, withMap: true, stringUnit: "binary" });
    const values = [
      ...Object.values(hostile),
      "€".repeat(100_000),
      ...await fc.sample(anything, { seed: 1, numRuns: 200 }),
    ];
    const stored = await Promise.all(values.map((result) => log.append(input({ result }))));
    assertEquals(await log.entries(), stored.sort((a, b) => a.seq - b.seq));
    assertEquals(await log.verify(), { valid: true });
  });

  Deno.test(`the ${kind} log refuses an empty or undefined key`, () => {
    for (const hmacKey of ["", " ", undefined, [], ["a", ""]]) {
      assertThrows(() => open("unused", { hmacKey } as never), GovernanceConfigError, "hmacKey");
    }
  });
}

Deno.test("govern refuses an empty or undefined key", () => {
  for (const hmacKey of ["", undefined]) {
    assertThrows(() => govern({ hmacKey }), GovernanceConfigError);
  }
});

Deno.test("the hash is SHA-256 or HMAC-SHA256 of the canonical text", () => {
  const text = '{"a":"é","b":[1]}';
  assertEquals(hashEntry({ b: [1], a: "é" }), createHash("sha256").update(text).digest("hex"));
  // Keys of every length around the hash's block, where RFC 2104 pads or hashes them.
  for (const key of range(200).flatMap((n) => ["k".repeat(n + 1), "é".repeat(n + 1)])) {
    assertEquals(
      hashEntry({ b: [1], a: "é" }, key),
      createHmac("sha256", key).update(text).digest("hex"),
    );
  }
});

Deno.test("a caller cannot choose an entry's place or hash", async () => {
  const log = new InMemoryAuditLog();
  const { seq } = await log.append(
    { ...input(), seq: 9, prevHash: "x", hash: "y", keyId: "z" } as never,
  );
  assertEquals([seq, await log.verify()], [0, { valid: true }]);
});

Deno.test("verifyChain names the first bad position in flue-guard's words", async () => {
  const log = new InMemoryAuditLog();
  const good = await Promise.all(range(4).map(() => log.append(input())));
  const rehashed = { ...good[1], tool: "x" };
  rehashed.hash = hashEntry(rehashed);
  for (
    const [entries, brokenAt, reason] of [
      [good.with(2, { ...good[2], tool: "x" }), 2, "content hash mismatch at seq 2"],
      [good.toSpliced(1, 1), 1, "seq mismatch at index 1"],
      [good.with(1, rehashed), 2, "prevHash mismatch at seq 2"],
      [good.with(3, null as never), 3, "seq mismatch at index 3"],
    ] as const
  ) assertEquals(await verifyChain(entries), { valid: false, brokenAt, reason });
});

Deno.test("flue-guard's logs verify, and can be appended to", async () => {
  for (const [name, options] of [["plain", {}], ["keyed", { hmacKey: "sample-key" }]] as const) {
    using dir = tempDir();
    const path = `${dir.path}/a.jsonl`;
    Deno.copyFileSync(inRepo(`tests/fixtures/flue_guard_${name}.jsonl`), path);
    await using log = new HashChainAuditLog({ path, ...options });
    for (const entry of await log.entries()) {
      assertEquals(hashEntry(entry, options.hmacKey), entry.hash);
    }
    assertEquals((await log.append(input())).seq, 14);
    assertEquals(await log.verify(), { valid: true });
  }
});

Deno.test("an entry is one key of UTF-8 bytes, and chains in one database are apart", async () => {
  using kv = await Deno.openKv(":memory:");
  await using a = new KvAuditLog({ kv });
  await using b = new KvAuditLog({ kv, chain: "b" });
  const [entry, other] = [await a.append(input()), await b.append(input())];
  const { value } = await kv.get<Uint8Array>(["damper", "default", "entry", 0]);
  assertEquals(new TextDecoder().decode(value!), JSON.stringify(entry));
  assertEquals(other.seq, 0);
});

Deno.test("a newer format is refused by name", async () => {
  using kv = await Deno.openKv(":memory:");
  await using first = new KvAuditLog({ kv });
  await first.append(input());
  assertEquals((await kv.get(["damper.db", "format"])).value, Uint8Array.of(3));
  await kv.set(["damper.db", "format"], Uint8Array.of(4));
  await using log = new KvAuditLog({ kv });
  await assertRejects(() => log.append(input()), GovernanceConfigError, "format 4");
  await assertRejects(() => log.verify(), GovernanceConfigError, "format 4");
});

Deno.test("onEntry hears of every entry after its call, and cannot fail one", async () => {
  using errors = capturedErrors();
  await using gov = govern({ kv: ":memory:" });
  const heard: unknown[] = [];
  const stop = gov.onEntry((entry) => heard.push(entry));
  gov.onEntry(() => fail());
  gov.onEntry(() => new Promise(() => {}));
  await refundTool(gov).call();
  assert(heard.length < 2, "the outcome's listener ran before the call returned");
  await eventually(() => heard.length === 2);
  assertEquals(heard, await gov.audit.entries());
  stop();
  await refundTool(gov).call();
  await eventually(() => errors.lines.length === 4);
  assertEquals(heard.length, 2);
});
