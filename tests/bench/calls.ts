import { Buffer } from "node:buffer";
import { InMemoryAuditLog } from "../../lib/audit.ts";
import type { GovernOptions } from "../../mod.ts";
import { contend, type Contender, ratesApart } from "./apart.ts";
import { bareCommits, record, replay } from "./bare.ts";
import { app, DIAGNOSE, FILL, KEYED, load, newPath, rates, row, table, target } from "./measure.ts";

const SCRIPT = "tests/bench/calls.ts";
const ROUNDS = 9;
const WARM_UPS = 3;

type Call = "read" | "write" | "writeRandom";

const bare = (size: number, commits: number): Contender => async (stack) => {
  const commit = bareCommits(stack.use(await Deno.openKv(newPath())));
  await commit(64, FILL / 64);
  return () => commit(size, commits);
};

const governed =
  (call: Call, callers: number, total: number, options = (): GovernOptions => ({})): Contender =>
  async (stack) => {
    const calls = stack.use(app(options()));
    await load(64, FILL, calls[call])();
    return load(callers, total, calls[call]);
  };

/** The same commits as `governed` makes, with no Damper around them. */
const replayed = (call: Call, callers: number, total: number): Contender => async (stack) => {
  const taped = app();
  const fill = await record(1, load(64, FILL, taped[call]));
  const tapes = await record(WARM_UPS + ROUNDS, load(callers, total, taped[call]));
  await taped.gov.close();
  const kv = stack.use(await Deno.openKv(newPath()));
  await replay(kv, fill)();
  return replay(kv, tapes);
};

const BUSY = {
  floor: bare(64, 100),
  read: governed("read", 64, 3200),
  readStore: replayed("read", 64, 3200),
  write: governed("write", 64, 1280),
  writeStore: replayed("write", 64, 1280),
  random: governed("writeRandom", 64, 640),
  randomStore: replayed("writeRandom", 64, 640),
  keyedRead: governed("read", 64, 3200, () => KEYED),
  keyedWrite: governed("write", 64, 1280, () => KEYED),
  file: governed("read", 64, 3200, () => ({ audit: newPath("jsonl") })),
};

const ALONE = {
  loneFloor: bare(1, 200),
  loneRead: governed("read", 1, 200),
  loneReadStore: replayed("read", 1, 200),
  loneWrite: governed("write", 1, 100),
  loneWriteStore: replayed("write", 1, 100),
  loneKeyedRead: governed("read", 1, 200, () => KEYED),
  loneKeyedWrite: governed("write", 1, 100, () => KEYED),
};

const namesOf = <T extends object>(all: T) =>
  Object.keys(all).filter((name) => DIAGNOSE || !name.endsWith("Store")) as (keyof T & string)[];

export async function calls(): Promise<void> {
  table("Calls", "Path", "Calls a second", "Floor a second", "Ratio", "Target");
  const busy = await ratesApart(SCRIPT, namesOf(BUSY), ROUNDS, WARM_UPS);
  for (
    const [name, rate, bound] of [
      ["Reads, 64 callers", busy.read, 0.4],
      ["Their commits alone, replayed on bare KV", busy.readStore, 0],
      ["Side effects, 64 callers, keys in order", busy.write, 0.15],
      ["Their commits alone, replayed on bare KV", busy.writeStore, 0],
      ["Side effects, 64 callers, random keys", busy.random, 0.15],
      ["Their commits alone, replayed on bare KV", busy.randomStore, 0],
      ["Reads, 64 callers, `hmacKey`", busy.keyedRead, 0.28],
      ["Side effects, 64 callers, `hmacKey`", busy.keyedWrite, 0.105],
      ["Reads, 64 callers, JSONL", busy.file, 0],
    ] as const
  ) {
    const ratio = rate / busy.floor;
    if (rate) row(name, rate, busy.floor, ratio, bound ? target(ratio, "≥", bound) : "");
  }

  const alone = await ratesApart(SCRIPT, namesOf(ALONE), ROUNDS, WARM_UPS);
  for (
    const [name, rate, commits, bound] of [
      ["A read alone: its time, to one commit's", alone.loneRead, 1, 1.4],
      ["Its commit alone, replayed on bare KV", alone.loneReadStore, 1, 0],
      ["A side effect alone: its time, to two commits'", alone.loneWrite, 2, 1.5],
      ["Its commits alone, replayed on bare KV", alone.loneWriteStore, 2, 0],
      ["A read alone, `hmacKey`", alone.loneKeyedRead, 1, 2],
      ["A side effect alone, `hmacKey`", alone.loneKeyedWrite, 2, 1.5 / 0.7],
    ] as const
  ) {
    const floor = alone.loneFloor / commits;
    if (rate) row(name, rate, floor, floor / rate, bound ? target(floor / rate, "≤", bound) : "");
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

if (import.meta.main) await contend({ ...BUSY, ...ALONE });
