// Runs a maintenance command, and prints how it ended. Before its write number `step` under the lock, it
// prints "held", and then sends itself `signal` or waits until its input is closed.
import { runCommand } from "../maintenance.ts";
import { wrapped } from "../stores.ts";

const { options, command, step, signal } = JSON.parse(Deno.args[0]);
let steps = 0;
let last: Promise<unknown> = Promise.resolve();

const kv = wrapped(options.kv, (real) => ({
  async commit(commit) {
    const isFenced = commit.checks.some(({ key }) => key[2] === "holder") &&
      commit.writes.some(({ key }) => key[1] !== "maintenance");
    if (isFenced && ++steps === step) {
      // A process that stops inside a transaction would hold SQLite's own lock.
      await last;
      console.log("held");
      if (signal) Deno.kill(Deno.pid, signal);
      else await new Response(Deno.stdin.readable).text();
    }
    const result = real.commit(commit);
    last = Promise.allSettled([last, result]);
    return await result;
  },
}));
console.log(await runCommand({ ...options, kv }, command));
