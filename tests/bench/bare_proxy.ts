// The least that a proxy with an off switch and a synced log can do: one read of Deno KV before it
// passes on a request, and the response stored before it passes that on. It parses and checks nothing.
import { Buffer } from "node:buffer";
import { spawn } from "node:child_process";
import process from "node:process";
import type { Readable, Writable } from "node:stream";

const VALUE_BYTES = 65_536;
const VALUES_PER_COMMIT = 12;

const [path, program, ...args] = Deno.args;
const kv = await Deno.openKv(path);
const server = spawn(program, args, { stdio: ["pipe", "pipe", "ignore"] });
let key = 0;

/** Passes on each line after `before`. The benchmark makes one call at a time. */
function relay(from: Readable, to: Writable, before: (line: Buffer) => Promise<unknown>): void {
  const parts: Buffer[] = [];
  from.on("data", async (chunk: Buffer) => {
    parts.push(chunk);
    if (chunk.at(-1) !== 10) return;
    const line = Buffer.concat(parts.splice(0));
    await before(line);
    to.write(line);
  }).on("end", () => process.exit());
}

relay(process.stdin, server.stdin, () => kv.get(["switch"]));
relay(server.stdout, process.stdout, async (line) => {
  for (let at = 0; at < line.length;) {
    const commit = kv.atomic();
    for (let n = 0; n < VALUES_PER_COMMIT && at < line.length; n++) {
      commit.set([key++], new Uint8Array(line.subarray(at, at += VALUE_BYTES)));
    }
    await commit.commit();
  }
});
