import { assert, assertEquals } from "@std/assert";
import { importLog } from "../../lib/admin.ts";
import * as audit from "../../lib/audit.ts";
import { fromEntry } from "../../lib/audit/line.ts";
import { govern } from "../../mod.ts";
import { fakeClock, keyed, range, refundTool, seeded, tempDir, user } from "../support/basics.ts";

const by = user("root", { roles: ["admin"] });
const { signingKey, verifierKey } = audit.generateSigningKeys("example.com/log");
const VALID = { valid: true };
const keyAt = (seq: number) => ["damper", "default", "entry", seq];
const encode = (value: unknown) => new TextEncoder().encode(JSON.stringify(value));

/** An entry that claims to have been erased by the entry `erased`. */
function blanked(entry: audit.AuditEntry, erased: number) {
  return { ...fromEntry(entry).header, erased };
}

async function simulate(seed: number) {
  const random = seeded(seed);
  const pick = <T>(items: T[]) => items[Math.floor(random() * items.length)];
  using dir = tempDir();
  using kv = await Deno.openKv(":memory:");
  const time = fakeClock();
  const key = seed % 3 ? {} : { hmacKey: "k" };
  await using gov = govern({ kv, clock: time.clock, ...key });
  const { call } = refundTool(gov, keyed);
  const people = ["ann", "ben", "cy"];
  const [notes, archives]: string[][] = [[], []];
  let made = 0;
  const calls = (count: number) =>
    Promise.all(range(count).map(() => call({ id: `o-${made++}`, cents: 1 }, user(pick(people)))));
  const ago = () => new Date(time.now - pick([1, 3, 6]) * 1000);

  for (const step of range(14)) {
    time.now += 1000;
    const writing = calls(pick([1, 2, 5, seed % 4 ? 3 : 150]));
    const roll = random();
    if (roll < 0.35) {
      await gov.erase(
        pick([{ actorId: pick(people) }, { before: ago() }, {
          contains: `o-${pick(range(made))}`,
        }]),
        { by },
      );
    } else if (roll < 0.55) {
      const archive = `${dir.path}/${step}.jsonl`;
      if ((await gov.prune({ before: ago() }, { by, archive })).count) archives.push(archive);
    } else if (roll < 0.75) {
      await writing;
      notes.push(
        await audit.createCheckpoint(gov.audit, { signingKey, incremental: random() < 0.5 }),
      );
    }
    await writing;
  }

  const entries = await gov.audit.entries();
  assertEquals([await gov.audit.verify(), await audit.verifyChain(entries, key.hmacKey)], [
    VALID,
    VALID,
  ]);
  await audit.createCheckpoint(gov.audit, { signingKey });
  for (const note of notes) {
    assertEquals(await audit.verifyCheckpoint(gov.audit, note, verifierKey), VALID);
    await audit.verifyConsistencyProof(
      await audit.proveConsistency(gov.audit, note),
      note,
      verifierKey,
    );
  }
  await audit.verifyEntryProof(await audit.proveEntry(gov.audit, entries[0].seq), verifierKey);

  const rest = entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");
  const texts = archives.map((path) => Deno.readTextFileSync(path));
  const fileOf = (text: string) => {
    const path = `${dir.path}/${crypto.randomUUID()}.jsonl`;
    Deno.writeTextFileSync(path, text);
    return new audit.HashChainAuditLog({ path, ...key });
  };
  for (const text of [...texts, rest, texts.join("") + rest]) {
    const list = text.trim().split("\n").map((line) => JSON.parse(line));
    assertEquals([await fileOf(text).verify(), await audit.verifyChain(list, key.hmacKey)], [
      VALID,
      VALID,
    ]);
  }
  await using imported = new audit.KvAuditLog({ kv: ":memory:", ...key });
  assertEquals([await importLog(fileOf(rest), imported), await imported.verify()], [
    entries.length,
    VALID,
  ]);

  const victim = pick(entries.slice(0, -1).filter(({ erased }) => erased === undefined));
  const record = entries.findLast(({ erases, seq }) => erases && seq > victim.seq)?.seq ??
    entries.at(-1)!.seq;
  const [name, brokenAt, tamper] = pick<[string, number, () => Promise<unknown>]>([
    [
      "a body is blanked",
      victim.seq,
      () => kv.set(keyAt(victim.seq), encode(blanked(victim, record))),
    ],
    [
      "a body is edited",
      victim.seq,
      () => kv.set(keyAt(victim.seq), encode({ ...victim, actorId: "eve" })),
    ],
    ["the start is cut", 0, () => kv.delete(keyAt(entries[0].seq))],
    [
      "an entry is deleted",
      victim === entries[0] ? 0 : victim.seq,
      () => kv.delete(keyAt(victim.seq)),
    ],
  ]);
  await tamper();
  await using fresh = new audit.KvAuditLog({ kv, ...key });
  for (
    const verdict of [
      await fresh.verify(),
      await audit.verifyChain(await fresh.entries(), key.hmacKey),
    ]
  ) {
    // Without its removal record, what that record removed is the first thing that is wrong.
    const isExact = !(victim.erases || victim.prunes);
    assert(
      !verdict.valid && (!isExact || verdict.brokenAt === brokenAt),
      `seed ${seed}: ${name} at ${brokenAt}, ${JSON.stringify(verdict)}`,
    );
  }
  return {
    archives: archives.length,
    erased: entries.filter(({ erased }) => erased).length,
    loose: texts.filter((text) => text.startsWith('{"voucher"')).length,
  };
}

Deno.test("among calls, erasures and prunes, verify() fails exactly when there was tampering", async () => {
  const runs = await Promise.all(range(24).map(simulate));
  for (const kind of ["archives", "erased", "loose"] as const) {
    assert(runs.some((run) => run[kind]), kind);
  }
});

Deno.test("a prune that dies while deleting leaves a valid log, and the next one finishes it", async () => {
  using kv = await Deno.openKv(":memory:");
  const time = fakeClock();
  await using gov = govern({ kv, clock: time.clock });
  const { call } = refundTool(gov, { sideEffect: false });
  await Promise.all(range(1200).map(() => call()));
  const before = new Date(time.now += 1000);
  const onProgress = (stage: string) => assert(stage === "read");
  await gov.prune({ before }, { by, onProgress }).catch(() => {});
  const note = await audit.createCheckpoint(gov.audit, { signingKey });
  const left = await gov.audit.entries();
  assertEquals([
    left[0].seq,
    await gov.audit.verify(),
    await audit.verifyChain(left),
    await audit.verifyCheckpoint(gov.audit, note, verifierKey),
  ], [500, VALID, VALID, VALID]);
  assertEquals([(await gov.prune({ before }, { by })).count, (await gov.audit.entries()).length], [
    700,
    1,
  ]);
});
