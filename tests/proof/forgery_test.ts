import { assertEquals, assertRejects, assertStringIncludes } from "@std/assert";
import * as audit from "../../lib/audit.ts";
import { Keyring } from "../../lib/audit/keyring.ts";
import { fromEntry } from "../../lib/audit/line.ts";
import { entryLeaf } from "../../lib/proof/log_tree.ts";
import { createSigner } from "../../lib/proof/note.ts";
import { GrowingTree } from "../../lib/proof/tiles.ts";
import { govern } from "../../mod.ts";
import { input, range, user } from "../support/basics.ts";
import { shell } from "../support/shell.ts";

const { signingKey, verifierKey } = audit.generateSigningKeys("example.com/log");
const by = user("root", { roles: ["admin"], tenantId: "*" });
const KEY = { hmacKey: "k" };
const keyId = new Keyring("k").current.id;
type Key = { hmacKey?: string };

const toLines = (entries: object[]) => entries.map((one) => `${JSON.stringify(one)}\n`).join("");

function treeOf(entries: audit.AuditEntry[]): GrowingTree {
  const tree = new GrowingTree();
  for (const entry of entries) tree.add(entryLeaf(fromEntry(entry)));
  return tree;
}

/** An entry as it can be written without the HMAC key. If it names that key, its hash is made up. */
function forge(fields: object, namesKey: boolean): audit.AuditEntry {
  const body = { ...input(), ...fields, ...namesKey && { keyId } };
  return { ...body, hash: audit.hashEntry(body) } as audit.AuditEntry;
}

/** A chain of ten entries with a checkpoint, and what can be done to it with write access. */
async function stage(key: Key) {
  const sh = shell();
  const kv = await Deno.openKv(`${sh.path}/a.db`);
  const put = (value: unknown, ...parts: Deno.KvKey) =>
    kv.set(
      ["damper", "default", ...parts],
      new TextEncoder().encode(typeof value === "string" ? value : JSON.stringify(value)),
    );
  const open = (key: Key = {}) => new audit.KvAuditLog({ kv, ...key });
  async function withLog<T>(key: Key, work: (log: audit.AuditLog) => Promise<T>): Promise<T> {
    await using log = open(key);
    return await work(log);
  }
  const sign = (as: Key = key, more = {}) =>
    withLog(as, (log) => audit.createCheckpoint(log, { signingKey, ...more }));
  const read = () => withLog({}, (log) => log.entries());
  const entries = await withLog(
    key,
    (log) => Promise.all(range(10).map((n) => log.append(input({ ts: new Date(n).toJSON() })))),
  );
  const note = await sign();
  async function append(fields: object, namesKey: boolean): Promise<number> {
    const { count: seq, headHash: prevHash } = await withLog({}, (log) => log.status());
    const record = forge({ ...fields, seq, prevHash }, namesKey);
    await put(record, "entry", seq);
    await put({ count: seq + 1, hash: record.hash }, "head");
    return seq;
  }
  const emptied = (seq: number, erased: number) => ({ ...fromEntry(entries[seq]).header, erased });
  const prunes = (count: number) => ({
    count,
    hash: entries[count - 1].hash,
    edge: treeOf(entries.slice(0, count)).edge(),
  });
  async function dropBefore(count: number, hint: number): Promise<void> {
    for (const seq of range(count)) await kv.delete(["damper", "default", "entry", seq]);
    await put(`${hint}`, "proof", "pruned");
  }
  return {
    ...{ sh, kv, put, withLog, sign, read, entries, note, emptied, prunes, dropBefore },
    async forgeErasure(namesKey: boolean) {
      const erased = await append({ tool: "damper.erase", erases: [[3, 3]] }, namesKey);
      await put(emptied(3, erased), "entry", 3);
    },
    async forgePrune(namesKey: boolean, count = 8) {
      await dropBefore(
        count,
        await append({ tool: "damper.prune", prunes: prunes(count) }, namesKey),
      );
    },
    /** Erases seq 8, and prunes the first `count` entries, as an admin does. */
    async remove(count = 8) {
      await using gov = govern({ kv, ...key });
      await gov.erase({ seqs: [8] }, { by });
      await gov.prune({ before: new Date(count) }, { by, archive: `${sh.path}/archive.jsonl` });
    },
    inDatabase: (key: Key = {}) =>
      withLog(key, (log) => audit.verifyCheckpoint(log, note, verifierKey)),
    file(lines: object[], key: Key = {}) {
      sh.write("a.jsonl", toLines(lines));
      return new audit.HashChainAuditLog({ path: `${sh.path}/a.jsonl`, ...key });
    },
    [Symbol.dispose]() {
      kv.close();
      sh[Symbol.dispose]();
    },
  };
}

function answer({ valid, needsKey }: audit.Verdict): string {
  return valid ? "valid" : needsKey ? "cannot tell" : "broken";
}

for (const forgery of ["forgeErasure", "forgePrune"] as const) {
  Deno.test(`a forged removal is never valid on a keyed chain, and never signed: ${forgery}`, async () => {
    for (const namesKey of [true, false]) {
      using s = await stage(KEY);
      await s[forgery](namesKey);
      const exported = s.file(await s.read());
      assertEquals({
        database: answer(await s.inDatabase()),
        exported: answer(await audit.verifyCheckpoint(exported, s.note, verifierKey)),
        wrongKey: answer(await s.inDatabase({ hmacKey: "other" })),
        withKey: answer(await s.inDatabase(KEY)),
      }, {
        database: "cannot tell",
        exported: "cannot tell",
        wrongKey: "cannot tell",
        withKey: "broken",
      });
      for (const key of [{}, KEY]) {
        for (const incremental of [false, true]) {
          await assertRejects(() => s.sign(key, { incremental }), Error, "Not signed");
        }
      }
    }
  });
}

Deno.test("a keyed chain cannot pass for unkeyed by losing every keyed entry", async () => {
  using s = await stage(KEY);
  await s.forgePrune(false, 10);
  assertEquals(answer(await s.inDatabase()), "cannot tell");
  await assertRejects(() => s.sign({}), Error, "no entry is keyed");
  // A signer that has neither the HMAC key nor a true copy of the last checkpoint is fooled.
  await s.put(s.note.replace("keyed\n", ""), "proof", "checkpoint");
  await s.sign({});
  assertEquals(answer(await s.inDatabase()), "cannot tell");
});

Deno.test("a genuine removal holds by the HMAC key, or by a newer checkpoint that covers it", async () => {
  for (const count of [4, 10]) {
    using s = await stage(KEY);
    await s.remove(count);
    assertEquals(await s.inDatabase(KEY), { valid: true });
    assertEquals(answer(await s.inDatabase()), "cannot tell");
    const newer = await s.sign();
    assertEquals(await s.inDatabase(), { valid: true });
    assertEquals(await s.inDatabase({ hmacKey: "other" }), { valid: true });
    const exported = s.file(await s.read());
    assertEquals(
      answer(await audit.verifyCheckpoint(exported, s.note, verifierKey)),
      "cannot tell",
    );
    assertEquals(await audit.verifyCheckpoint(exported, s.note, verifierKey, { newer }), {
      valid: true,
    });
  }
});

Deno.test("a newer checkpoint counts only if it is signed, extends the given one and covers the record", async () => {
  using s = await stage(KEY);
  await s.withLog(KEY, (log) => log.append(input()));
  const tooEarly = await s.sign();
  await s.forgeErasure(true);
  const forged = await s.read();
  const [origin] = s.note.split("\n");
  const signed = (key: string, entries: audit.AuditEntry[], name = origin) =>
    createSigner(key).sign(
      `${name}\n${entries.length}\n${treeOf(entries).root().toString("base64")}\nkeyed\n`,
    );
  const notes = {
    tooEarly,
    otherKey: await signed(audit.generateSigningKeys("example.com/log").signingKey, forged),
    otherHistory: await signed(signingKey, forged.with(0, forged[1])),
    otherLog: await signed(signingKey, forged, "example.com/log/preview"),
    tooLong: await signed(signingKey, [...forged, forged[0]]),
    garbage: "nothing",
  };
  for (const [name, note] of Object.entries(notes)) {
    await s.put(note, "proof", "checkpoint");
    assertEquals(answer(await s.inDatabase()), "cannot tell", name);
  }
  await s.put(await signed(signingKey, forged), "proof", "checkpoint");
  assertEquals(answer(await s.inDatabase()), "valid");
});

Deno.test("a record that is copied to the top of an archive is not taken at its word", async () => {
  for (const key of [KEY, {}]) {
    using s = await stage(key);
    for (const seq of [9, 50]) {
      const erasure = forge({ tool: "damper.erase", seq, erases: [[3, 3]] }, true);
      const prune = forge({ tool: "damper.prune", seq, prunes: s.prunes(8) }, true);
      for (
        const lines of [
          [{ voucher: erasure }, ...s.entries.with(3, s.emptied(3, seq))],
          [{ voucher: prune }, ...s.entries.slice(8)],
        ]
      ) {
        for (const held of [{}, key] as Key[]) {
          const archive = s.file(lines, held);
          assertEquals({
            checkpoint: (await audit.verifyCheckpoint(archive, s.note, verifierKey)).valid,
            file: (await archive.verify()).valid,
            list: (await audit.verifyChain(lines as audit.AuditEntry[], held.hmacKey)).valid,
          }, { checkpoint: false, file: false, list: false });
          await assertRejects(
            () => audit.createCheckpoint(archive, { signingKey }),
            Error,
            "Not signed",
          );
        }
      }
    }
  }
});

Deno.test("a genuine archive holds by the HMAC key, or joined to an export with a newer checkpoint", async () => {
  using s = await stage(KEY);
  await s.remove(10);
  const newer = await s.sign();
  const archive = s.sh.read("archive.jsonl").trim().split("\n").map((line) => JSON.parse(line));
  const check = async (lines: object[], key: Key) =>
    answer(await audit.verifyCheckpoint(s.file(lines, key), s.note, verifierKey, { newer }));
  assertEquals({
    withKey: await check(archive, KEY),
    alone: await check(archive, {}),
    joined: await check([...archive, ...await s.read()], {}),
  }, { withKey: "valid", alone: "cannot tell", joined: "valid" });
});

Deno.test("a forged prune hint excuses nothing, and a prune hides no planted entry", async () => {
  using s = await stage(KEY);
  await s.remove(4);
  await s.sign();
  await s.put(forge({ seq: 1, prevHash: s.entries[0].hash }, false), "entry", 1);
  assertEquals(answer(await s.withLog(KEY, (log) => log.verify())), "broken");
  // An ordinary entry, an erasure record, the record of a shorter prune, and no entry.
  for (const hint of [9, 10, 11, 99]) {
    await s.dropBefore(8, hint);
    for (const key of [{}, KEY]) assertEquals(answer(await s.inDatabase(key)), "broken");
  }
});

Deno.test("a keyed record from another chain authenticates nothing", async () => {
  using s = await stage(KEY);
  using other = await stage(KEY);
  await other.remove(1);
  await s.put((await other.read()).find(({ erases }) => erases), "entry", 10);
  await s.put(s.emptied(8, 10), "entry", 8);
  assertEquals(answer(await s.inDatabase(KEY)), "broken");
});

Deno.test("a chain that adopted its key late is keyed, also against a checkpoint from before", async () => {
  using genuine = await stage({});
  await genuine.remove();
  await genuine.withLog(KEY, (log) => log.adoptKey());
  assertEquals(await genuine.inDatabase(KEY), { valid: true });
  assertEquals(await genuine.file(await genuine.read(), KEY).verify(), { valid: true });
  assertEquals(answer(await genuine.inDatabase()), "cannot tell");
  await genuine.sign(KEY);
  assertEquals(await genuine.inDatabase(), { valid: true });

  using s = await stage({});
  await s.withLog(KEY, (log) => log.adoptKey());
  await s.forgeErasure(false);
  assertEquals(
    { without: answer(await s.inDatabase()), withKey: answer(await s.inDatabase(KEY)) },
    { without: "cannot tell", withKey: "broken" },
  );
});

Deno.test("on an unkeyed chain, the entries that are gone on unauthenticated records are counted", async () => {
  using s = await stage({});
  await s.remove();
  assertEquals(await s.inDatabase(), { valid: true, unauthenticated: 9 });
  s.sh.write("old.txt", s.note);
  const out = await s.sh.damper(0, "verify --kv a.db --checkpoint old.txt", {
    DAMPER_VERIFIER_KEY: verifierKey,
  });
  assertStringIncludes(out, "9 entries of the checkpoint, on records that nothing authenticates");
  await s.sign();
  assertEquals(await s.inDatabase(), { valid: true });
});

Deno.test("damper verify exits with 2 until a removal is authenticated, and says what it needs", async () => {
  using s = await stage(KEY);
  const verify = (code: number, args: string) =>
    s.sh.damper(code, `verify ${args}`, { DAMPER_VERIFIER_KEY: verifierKey });
  Deno.mkdirSync(`${s.sh.path}/old`);
  s.sh.write("old/default.checkpoint", s.note);
  const one = "--checkpoint old/default.checkpoint";
  const all = "--kv a.db --all --checkpoint old";
  await s.remove();
  s.file(await s.read());
  assertStringIncludes(await verify(2, `a.jsonl ${one}`), "--newer");
  s.sh.write("new.txt", await s.sign());
  await verify(0, `a.jsonl ${one} --newer new.txt`);
  assertStringIncludes(await verify(0, all), "from seq 8 on");

  await s.forgePrune(true, 9);
  assertStringIncludes(await verify(2, `--kv a.db ${one}`), "HMAC key");
  assertStringIncludes(await verify(2, all), "0 valid, 0 broken, 1 not checked");
});
