// `tests/ci/postgres_test.ts` runs the same suite on Postgres.
import { fail, tempDir } from "../support/basics.ts";
import { serveKv } from "../support/kv_server.ts";
import { promptRelay } from "../support/relay.ts";
import { type FaultyStore, testStoreFaults } from "../support/store_faults.ts";
import { wrapped } from "../support/stores.ts";

const noFaults = (): FaultyStore["faults"] => ({ isDown: false, onCommit: () => undefined });

testStoreFaults("local KV", () => {
  const [dir, faults] = [tempDir(), noFaults()];
  const options = { kv: `${dir.path}/a.db` };
  const kv = wrapped(options.kv, (real) => ({
    get: (keys) => faults.isDown ? Promise.reject(new Error("down")) : real.get(keys),
    list: (...args) => faults.isDown ? Promise.reject(new Error("down")) : real.list(...args),
    async commit(commit) {
      const fault = faults.isDown ? "before" : faults.onCommit();
      const version = fault === "before" ? undefined : await real.commit(commit);
      return fault ? fail("no answer") : version;
    },
  }));
  const close = () => Promise.resolve(dir[Symbol.dispose]());
  return Promise.resolve({ options, kv, faults, [Symbol.asyncDispose]: close });
});

// Node's tests have no server.
if (!("isNode" in Deno)) {
  testStoreFaults("remote KV", () => {
    const faults = noFaults();
    const server = serveKv({
      get down() {
        return faults.isDown;
      },
      onWrite() {
        const fault = faults.onCommit();
        return fault && (fault === "before" ? "429-before" : "cut-after");
      },
    });
    const relay = promptRelay(server.url);
    const close = () => (relay[Symbol.dispose](), server[Symbol.asyncDispose]());
    const options = { kv: relay.url };
    return Promise.resolve({ options, kv: relay.url, faults, [Symbol.asyncDispose]: close });
  });
}
