import { Buffer } from "node:buffer";
import { HashChainAuditLog, InMemoryAuditLog } from "../../lib/audit.ts";
import { range } from "../support/basics.ts";
import { app, load, newPath, rates, row, table, target, type Work } from "./measure.ts";

/** Bare KV: commits of one check and `size` values of 530 bytes. */
function bareCommits(kv: Deno.Kv, size: number, commits: number): Work {
  const value = new Uint8Array(530).fill(97);
  let seq = 0;
  return async () => {
    for (const _ of range(commits)) {
      const atomic = kv.atomic().check({
        key: ["damper", "default", "entry", seq],
        versionstamp: null,
      });
      for (let i = 0; i < size; i++) atomic.set(["damper", "default", "entry", seq++], value);
      await atomic.commit();
    }
    return size * commits;
  };
}

/** The commits that `work` makes in each of `runs` runs, to be made again on bare KV. */
async function recorded(kv: Deno.Kv, runs: number, work: Work): Promise<Work> {
  const proto = Deno.AtomicOperation.prototype as unknown as Record<
    string,
    (...args: unknown[]) => unknown
  >;
  const originals = ["check", "set", "delete", "commit"].map((name) =>
    [name, proto[name]] as const
  );
  const tapes: [method: string, args: unknown[]][][] = [];
  for (const [name, original] of originals) {
    proto[name] = function (...args) {
      // No check can be replayed as it was, so each becomes one that an absent key passes.
      const absent = (check: unknown) => ({
        key: [...(check as Deno.AtomicCheck).key, 0],
        versionstamp: null,
      });
      tapes.at(-1)!.push([name, name === "check" ? args.map(absent) : args]);
      return original.apply(this, args);
    };
  }
  let units = 0;
  for (const _ of range(runs)) units = (tapes.push([]), await work());
  for (const [name, original] of originals) proto[name] = original;
  return async () => {
    let atomic = kv.atomic();
    for (const [name, args] of tapes.shift()!) {
      const result = proto[name].apply(atomic, args);
      if (name === "commit") atomic = (await result, kv.atomic());
    }
    return units;
  };
}

export async function calls(): Promise<void> {
  table("Calls", "Path", "Calls a second", "Floor a second", "Ratio", "Target");
  using many = await Deno.openKv(newPath());
  using one = await Deno.openKv(newPath());
  await using plain = app();
  await using keyed = app({ hmacKey: "a key for the benchmark" });
  await using random = app();
  await using file = app({ audit: newPath("jsonl") });
  await using taped = app();
  using replayed = await Deno.openKv(newPath());
  const busy = await rates({
    store: await recorded(replayed, 8, load(64, 1280, taped.write)),
    floor: bareCommits(many, 64, 100),
    read: load(64, 6400, plain.read),
    write: load(64, 1280, plain.write),
    random: load(64, 1280, random.writeRandom),
    keyedRead: load(64, 3200, keyed.read),
    keyedWrite: load(64, 1280, keyed.write),
    file: load(64, 3200, file.read),
  }, 7);
  for (
    const [name, rate, bound] of [
      ["Reads, 64 callers", busy.read, 0.4],
      ["Side effects, 64 callers, keys in order", busy.write, 0.15],
      ["Their commits alone, replayed on bare KV", busy.store, 0],
      ["Side effects, 64 callers, random keys", busy.random, 0.15],
      ["Reads, 64 callers, `hmacKey`", busy.keyedRead, 0.28],
      ["Side effects, 64 callers, `hmacKey`", busy.keyedWrite, 0.105],
      ["Reads, 64 callers, JSONL", busy.file, 0],
    ] as const
  ) {
    row(
      name,
      rate,
      busy.floor,
      rate / busy.floor,
      bound ? target(rate / busy.floor, "≥", bound) : "",
    );
  }

  const alone = await rates({
    floor: bareCommits(one, 1, 150),
    read: load(1, 150, plain.read),
    write: load(1, 75, plain.write),
    keyedRead: load(1, 150, keyed.read),
    keyedWrite: load(1, 75, keyed.write),
  }, 11);
  for (
    const [name, rate, commits, bound] of [
      ["A read alone: its time, to one commit's", alone.read, 1, 1.4],
      ["A side effect alone: its time, to two commits'", alone.write, 2, 1.5],
      ["A read alone, `hmacKey`", alone.keyedRead, 1, 2],
      ["A side effect alone, `hmacKey`", alone.keyedWrite, 2, 1.5 / 0.7],
    ] as const
  ) {
    row(
      name,
      rate,
      alone.floor / commits,
      alone.floor / commits / rate,
      target(alone.floor / commits / rate, "≤", bound),
    );
  }

  await using memory = app({ audit: new InMemoryAuditLog() });
  await memory.read();
  const [entry] = await memory.gov.audit.entries();
  const { floor, read } = await rates({
    floor: load(1, 3000, () => crypto.subtle.digest("SHA-256", Buffer.from(JSON.stringify(entry)))),
    read: load(1, 3000, memory.read),
  }, 7);
  row("Reads alone, in-memory log", read, floor, read / floor, target(read / floor, "≥", 1.5));
}

export async function verification(): Promise<void> {
  const count = 20_000;
  table("Verification", "Path", "Entries a second", "Floor a second", "Ratio", "Target");
  using bare = await Deno.openKv(newPath());
  await bareCommits(bare, 500, count / 500)();
  const key = { hmacKey: "a key for the benchmark" };
  await using plain = app();
  await using keyed = app(key);
  await using file = app({ audit: new HashChainAuditLog({ path: newPath("jsonl") }) });
  for (const { read } of [plain, keyed, file]) await load(500, count, read)();
  const verify = ({ gov }: typeof plain): Work => async () =>
    (await gov.audit.verify()).valid ? count : NaN;
  const rate = await rates({
    async floor() {
      let listed = 0;
      for await (const _ of bare.list({ prefix: ["damper"] }, { batchSize: 500 })) listed++;
      return listed;
    },
    plain: verify(plain),
    keyed: verify(keyed),
    file: verify(file),
  });
  row(
    "`verify()` from KV",
    rate.plain,
    rate.floor,
    rate.plain / rate.floor,
    target(rate.plain / rate.floor, "≥", 0.35),
  );
  row(
    "From KV, `hmacKey`",
    rate.keyed,
    rate.floor,
    rate.keyed / rate.floor,
    target(rate.keyed / rate.floor, "≥", 0.245),
  );
  row(
    "From a file, to the same from KV",
    rate.file,
    rate.plain,
    rate.file / rate.plain,
    target(rate.file / rate.plain, "≥", 1),
  );
}
