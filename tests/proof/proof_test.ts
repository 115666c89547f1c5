import { assert, assertEquals, assertRejects, assertThrows } from "@std/assert";
import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import {
  type AuditLog,
  createCheckpoint,
  generateSigningKeys,
  HashChainAuditLog,
  InMemoryAuditLog,
  KvAuditLog,
  ProofError,
  proveConsistency,
  proveEntry,
  verifyCheckpoint,
  verifyConsistencyProof,
  verifyEntryProof,
} from "../../lib/audit.ts";
import { driverOf } from "../../lib/audit/log.ts";
import { inclusionPath, provesInclusion } from "../../lib/proof/merkle.ts";
import { GrowingTree, TileReader } from "../../lib/proof/tiles.ts";
import { govern, GovernanceConfigError } from "../../mod.ts";
import { eventually, input, range, refundTool, tempDir } from "../support/basics.ts";

const { signingKey, verifierKey } = generateSigningKeys("example.com/log");
const grow = (log: AuditLog, count: number, tenantId = "acme") =>
  Promise.all(range(count).map((n) => log.append(input({ args: n, tenantId }))));
const sha = (...parts: Uint8Array[]) => createHash("sha256").update(Buffer.concat(parts)).digest();

/** RFC 6962, section 2.1, as it is written. */
function referenceRoot(leaves: Buffer[]): Buffer {
  if (leaves.length === 1) return sha(Buffer.of(0), leaves[0]);
  const k = 2 ** Math.ceil(Math.log2(leaves.length) - 1);
  return sha(Buffer.of(1), referenceRoot(leaves.slice(0, k)), referenceRoot(leaves.slice(k)));
}

Deno.test("a checkpoint signs the RFC 6962 root over the file's lines, and proofs hold at every size", async () => {
  using dir = tempDir();
  const path = `${dir.path}/a.jsonl`;
  await using log = new HashChainAuditLog({ path });
  const notes = [await createCheckpoint(log, { signingKey })];
  for (const size of [1, 2, 3, 7, 8, 255, 256, 257, 700]) {
    await grow(log, size - (await log.status()).count);
    const note = await createCheckpoint(log, { signingKey, incremental: size % 2 === 1 });
    const lines = Deno.readTextFileSync(path).trimEnd().split("\n");
    const root = referenceRoot(lines.map((line) => Buffer.from(line))).toString("base64");
    assertEquals(note.split("\n").slice(0, 4), [
      `example.com/log/${JSON.parse(lines[0]).hash.slice(0, 16)}`,
      `${size}`,
      root,
      "",
    ]);
    notes.push(note);
    for (const seq of [0, size >> 1, size - 1]) {
      assertEquals(
        (await verifyEntryProof(await proveEntry(log, seq), verifierKey)).entry,
        JSON.parse(lines[seq]),
      );
    }
    for (const older of notes) {
      assertEquals(
        (await verifyConsistencyProof(await proveConsistency(log, older), older, verifierKey)).size,
        size,
      );
      assertEquals(await verifyCheckpoint(log, older, verifierKey), { valid: true });
    }
  }
});

Deno.test("a proof reads a few tiles, however large the tree", async () => {
  const shelf = driverOf(new InMemoryAuditLog()).cache;
  const tree = new GrowingTree(shelf);
  const leaves = range(66_000).map((n) => Buffer.from(`${n}`.padStart(32)));
  for (const leaf of leaves) tree.add(leaf);
  await tree.save({ edge: true });
  assertEquals((await GrowingTree.resume(shelf, 66_000)).root(), tree.root());
  for (const index of [0, 65_535, 65_536, 65_999]) {
    let reads = 0;
    const reader = new TileReader({ ...shelf, get: (name) => (reads++, shelf.get(name)) });
    const path = await reader.roots(inclusionPath(index, 66_000));
    assert(
      provesInclusion({ size: 66_000, root: tree.root() }, index, leaves[index], path) &&
        reads <= 6,
    );
  }
});

Deno.test("a proof shows nothing of other entries, and no changed byte of it passes", async () => {
  const log = new InMemoryAuditLog();
  await grow(log, 3, "OTHER-TENANT");
  await grow(log, 1);
  await createCheckpoint(log, { signingKey });
  const proof = await proveEntry(log, 3);
  assert(!(proof + atob(proof.split("\n")[1].slice(6))).includes("OTHER-TENANT"));
  await verifyEntryProof(`\ufeff${proof.replaceAll("\n", "\r\n")}\r\n`, verifierKey);
  for (let at = 0; at < proof.length; at += 3) {
    const changed = proof.slice(0, at) + (proof[at] === "2" ? "1" : "2") + proof.slice(at + 1);
    await assertRejects(() => verifyEntryProof(changed, verifierKey), ProofError);
  }
  await assertRejects(
    () => verifyEntryProof(proof, generateSigningKeys("example.com/log").verifierKey),
    ProofError,
    "not signed",
  );
  await assertRejects(() => proveEntry(log, 4), GovernanceConfigError, "covers 4");
});

Deno.test("anyone with the public key checks a keyed log, without the HMAC key and without writing", async () => {
  using kv = await Deno.openKv(":memory:");
  await using log = new KvAuditLog({ kv, hmacKey: "k", chain: "billing" });
  await grow(log, 5);
  const note = await createCheckpoint(log, { signingKey });
  assert(/^example.com\/log\/billing\/[0-9a-f]{16}\n/.test(note));
  const readOnly = { getMany: kv.getMany.bind(kv), list: kv.list.bind(kv) } as Deno.Kv;
  assertEquals(
    await verifyCheckpoint(new KvAuditLog({ kv: readOnly, chain: "billing" }), note, verifierKey),
    { valid: true },
  );
});

Deno.test("no checkpoint is signed over a history that contradicts the last", async () => {
  const first = new InMemoryAuditLog();
  await grow(first, 5);
  const previous = await createCheckpoint(first, { signingKey });
  for (const size of [3, 5, 9]) {
    for (const incremental of [false, true]) {
      const rewritten = new InMemoryAuditLog();
      await grow(rewritten, size);
      await assertRejects(
        () => createCheckpoint(rewritten, { signingKey, previous, incremental }),
        ProofError,
        "contradicts",
      );
      // The same, where the old tiles and the log's own copy of the checkpoint are left in place.
      for (const name of ["checkpoint", "tile-0-0"]) {
        await driverOf(rewritten).cache.set(
          name,
          (await driverOf(first).cache.get(name))!,
        );
      }
      await assertRejects(
        () => createCheckpoint(rewritten, { signingKey, incremental }),
        ProofError,
        "contradicts",
      );
      await assertRejects(() => proveEntry(rewritten, 1, previous), ProofError);
    }
  }
});

Deno.test("tiles are never evidence: damaged ones are rebuilt, and a broken log is not signed", async () => {
  using kv = await Deno.openKv(":memory:");
  await using log = new KvAuditLog({ kv });
  await grow(log, 300);
  const note = await createCheckpoint(log, { signingKey });
  const damage = () => kv.set(["damper", "default", "proof", "tile-1-0"], new Uint8Array(32));
  await damage();
  await verifyEntryProof(await proveEntry(log, 299), verifierKey);
  await damage();
  assertEquals(await createCheckpoint(log, { signingKey, incremental: true }), note);
  await kv.delete(["damper", "default", "entry", 7]);
  await assertRejects(() => createCheckpoint(log, { signingKey }), ProofError, "seq mismatch");
});

Deno.test("an app makes checkpoints on a schedule, and a last one when it closes", async () => {
  const notes: string[] = [];
  const onCheckpoint = (note: string) => notes.push(note);
  assertThrows(
    () => govern({ checkpoints: { signingKey: verifierKey, onCheckpoint } }),
    GovernanceConfigError,
    "signing key",
  );
  const gov = govern({ kv: ":memory:", checkpoints: { signingKey, onCheckpoint, everyMs: 10 } });
  const { call } = refundTool(gov, { sideEffect: false });
  await call();
  await eventually(() => notes.length);
  await call();
  await gov.close();
  assertEquals(notes.map((note) => note.split("\n")[1]), ["1", "2"]);
});

Deno.test("two logs under one signing key have two origins, and a verifier can require one", async () => {
  const [live, preview] = await Promise.all([1, 2].map(async () => {
    await using log = new KvAuditLog({ kv: ":memory:" });
    await grow(log, 2);
    const [origin] = (await createCheckpoint(log, { signingKey })).split("\n");
    return { origin, proof: await proveEntry(log, 1) };
  }));
  assert(live.origin !== preview.origin);
  await verifyEntryProof(live.proof, verifierKey, { origin: live.origin });
  await assertRejects(
    () => verifyEntryProof(preview.proof, verifierKey, { origin: live.origin }),
    ProofError,
  );
});
