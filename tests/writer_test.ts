// The writer under load, where it prepares one commit while the last is on its way.
import { assert, assertEquals } from "@std/assert";
import { KvAuditLog } from "../lib/audit.ts";
import { addressOf } from "../lib/kv/address.ts";
import type { Plan } from "../lib/kv/batch.ts";
import { fail, input, overriding, range, seeded, sleep } from "./support/basics.ts";

type Answer = Promise<Deno.KvCommitResult | Deno.KvCommitError>;

/** A real database, whose commits pass through `onCommit` with the entries that they hold. */
function intercepted(kv: Deno.Kv, onCommit: (commit: () => Answer, lines: string[]) => Answer) {
  function atomic() {
    const operation = kv.atomic();
    const [commit, set] = [operation.commit.bind(operation), operation.set.bind(operation)];
    const lines: string[] = [];
    operation.set = (key, value, options) => {
      if (key[2] === "entry") lines.push(new TextDecoder().decode(value as Uint8Array));
      return set(key, value, options);
    };
    // Never answered at once, as a busy machine's can be.
    operation.commit = () => onCommit(() => sleep(0).then(commit), lines);
    return operation;
  }
  return overriding(kv, { atomic });
}

/** Shows the writer that the store is near, by commits that are quick on any machine. */
async function warmUp(log: KvAuditLog) {
  for (const _ of range(10)) await log.append(input({ tool: "other" }));
}

const counter = (name: string) => addressOf<{ count: number }>("test", name);

function countUp(name: string, onRun: () => void): Plan {
  return (tx) => {
    onRun();
    tx.set(counter(name), { count: (tx.get(counter(name))?.count ?? 0) + 1 });
  };
}

Deno.test("work is prepared while the store is busy, and is then sent as it is", async () => {
  using kv = await Deno.openKv(":memory:");
  let isSending = false, planned = 0, plannedAhead = 0, refused = 0;
  await using log = new KvAuditLog({
    kv: intercepted(kv, async (commit) => {
      isSending = true;
      const result = await commit();
      isSending = false;
      if (!result.ok) refused++;
      return result;
    }),
  });
  await warmUp(log);
  const onRun = () => (planned++, isSending && plannedAhead++);
  await Promise.all(range(5000).map((n) => log.commit(input(), countUp(`${n}`, onRun))));
  // A load that turns out to be full has tried one plan too many.
  assert(plannedAhead > 1000 && planned < 5500, `${plannedAhead} of ${planned}`);
  assertEquals([refused, await log.verify()], [0, { valid: true }]);
});

Deno.test("work that is prepared ahead is stored once, whatever becomes of the commit before it", async () => {
  using kv = await Deno.openKv(":memory:");
  await using rival = new KvAuditLog({ kv });
  const faults: ((commit: () => Answer) => Answer)[] = [
    () => Promise.reject(new Error("lost on the way there")),
    (commit) => commit().then(() => fail("lost on the way back")),
    (commit) => commit().then(() => ({ ok: false })),
    (commit) => rival.append(input({ tool: "other" })).then(commit),
    (commit) => commit().finally(() => rival.append(input({ tool: "other" }))),
  ];
  const random = seeded(3);
  let isSending = false, preparedAhead = 0, faulted = 0;
  await using log = new KvAuditLog({
    deadlineMs: 60_000,
    kv: intercepted(kv, (commit) => {
      isSending = true;
      const answer = random() < 0.2 ? faults[faulted++ % faults.length](commit) : commit();
      return answer.finally(() => isSending = false);
    }),
  });
  await warmUp(log);
  const onRun = () => isSending && preparedAhead++;
  // Four callers share a counter, so some plans read what the commit on its way writes.
  const nameOf = (caller: number) => caller % 100 ? `${caller}` : "shared";
  await Promise.all(
    range(400).map(async (caller) => {
      for (const n of range(20)) {
        await log.commit(input({ args: `${caller} ${n}` }), countUp(nameOf(caller), onRun));
      }
    }),
  );
  const own = (await log.entries()).filter(({ tool }) => tool !== "other");
  assertEquals([own.length, new Set(own.map(({ args }) => args)).size], [8000, 8000]);
  for (const name of range(400).map(nameOf)) {
    assertEquals(await log.records.read(counter(name)), { count: name === "shared" ? 80 : 20 });
  }
  assertEquals(await log.verify(), { valid: true });
  assert(preparedAhead > 0 && faulted >= faults.length, `${preparedAhead} ${faulted}`);
});

Deno.test("an entry that was prepared ahead is not sent once its caller has given up", async () => {
  using kv = await Deno.openKv(":memory:");
  const givenUp = new Set<number>();
  const sentTooLate: number[] = [];
  let delayMs = 0;
  await using log = new KvAuditLog({
    deadlineMs: 600,
    kv: intercepted(kv, (commit, lines) => {
      sentTooLate.push(...lines.map((line) => JSON.parse(line).args).filter((n) => givenUp.has(n)));
      return sleep(delayMs).then(commit);
    }),
  });
  await warmUp(log);
  delayMs = 160;
  // Two callers join for each that is served, so that those in line grow old.
  let next = 0;
  const join = async (): Promise<void> => {
    const n = next++;
    const isStored = await log.append(input({ args: n })).then(() => true, () => !givenUp.add(n));
    if (isStored && !givenUp.size) await Promise.all([join(), join()]);
  };
  await Promise.all(range(1500).map(join));
  assert(givenUp.size > 0);
  assertEquals(sentTooLate, []);
});

Deno.test("work that was prepared ahead is planned anew if what it read has expired since", async () => {
  using kv = await Deno.openKv(":memory:");
  let now = 0, isSending = false, hasRunAhead = false;
  await using log = new KvAuditLog({
    kv: intercepted(kv, async (commit) => {
      isSending = true;
      const result = await commit();
      isSending = false;
      if (hasRunAhead) now = 1000;
      return result;
    }),
  });
  log.records.clock = () => now;
  const permit = addressOf<{ expiresAt: number }>("test", "permit");
  await log.commit(undefined, (tx) => tx.set(permit, { expiresAt: 1000 }));
  await warmUp(log);
  const plannedAt = new Map<number, number>();
  const ranAhead = new Set<number>();
  await Promise.all(
    range(5000).map((n) =>
      log.commit(input(), (tx) => {
        tx.get(permit);
        plannedAt.set(n, now);
        hasRunAhead ||= isSending;
        if (isSending) ranAhead.add(n);
      })
    ),
  );
  assertEquals(new Set([...ranAhead].map((n) => plannedAt.get(n))), new Set([1000]));
});

Deno.test("a record that a call still holds is guessed rightly, however much is written meanwhile", async () => {
  using kv = await Deno.openKv(":memory:");
  let refused = 0;
  await using log = new KvAuditLog({
    kv: intercepted(kv, async (commit) => {
      const result = await commit();
      if (!result.ok) refused++;
      return result;
    }),
  });
  const held = counter("held");
  await log.commit(undefined, (tx) => tx.set(held, { count: 1 }));
  await Promise.all(
    range(5000).map((n) => log.commit(undefined, (tx) => tx.set(counter(`${n}`), { count: n }))),
  );
  await log.commit(undefined, (tx) => tx.set(held, { count: (tx.get(held)?.count ?? 0) + 1 }));
  assertEquals([refused, await log.records.read(held)], [0, { count: 2 }]);
});
