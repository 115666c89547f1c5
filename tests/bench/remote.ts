import { Buffer } from "node:buffer";
import { range } from "../support/basics.ts";
import { run, serve } from "../support/process.ts";
import { app, row, scratch, table, target } from "./measure.ts";

const SECONDS = 2;

/**
 * Deno's KV client leaves Nagle's algorithm on, and on loopback each request of a few kB then waits
 * 40 ms for a delayed ACK. This relay answers every packet with an HTTP/2 frame of no known type,
 * which the client ignores and which carries the ACK, so that a request takes only its 10 ms.
 */
function promptRelay(url: string): { url: string } & Disposable {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const ignored = Buffer.of(0, 0, 0, 0xfa, 0, 0, 0, 0, 0);
  const relay = async (client: Deno.TcpConn) => {
    const server = await Deno.connect({ hostname: "127.0.0.1", port: Number(new URL(url).port) });
    for (const side of [client, server]) side.setNoDelay(true);
    const back = client.writable.getWriter(), forth = server.writable.getWriter();
    let held = Buffer.alloc(0), isStarted = false;
    await Promise.all([
      client.readable.pipeTo(
        new WritableStream({
          write: (bytes) =>
            void Promise.all([forth.write(bytes), isStarted && back.write(ignored)]).catch(
              () => {},
            ),
        }),
      ),
      server.readable.pipeTo(
        new WritableStream({
          async write(bytes) {
            // Whole frames only, so that an added one never falls inside another.
            held = Buffer.concat([held, bytes]);
            let end = 0;
            while (
              end + 9 <= held.length && end + 9 + held.readUIntBE(end, 3) <= held.length
            ) end += 9 + held.readUIntBE(end, 3);
            const frames = held.subarray(0, end);
            held = held.subarray(end);
            if (end) await back.write(frames).then(() => isStarted = true);
          },
        }),
      ),
    ]);
  };
  (async () => {
    for await (const client of listener) relay(client).catch(() => {});
  })();
  return {
    url: `http://127.0.0.1:${listener.addr.port}`,
    [Symbol.dispose]: () => listener.close(),
  };
}

export async function remote(): Promise<void> {
  table(
    "Remote KV, 64 callers an isolate",
    "Isolates",
    "Reads a second",
    "Target",
    "Slowest call, ms",
    "Target",
  );
  for (const [isolates, bound] of [[1, 3000], [4, 2000], [1, 0], [4, 0]]) {
    await using server = await serve("tests/support/kv_server.ts", ["10"]);
    using relay = promptRelay(server.url);
    const start = `${Date.now() + 400 + 150 * isolates}`;
    const runs = await Promise.all(
      range(isolates).map(() =>
        run("tests/bench/remote.ts", [(bound ? relay : server).url, start])
      ),
    );
    const results = runs.map(({ out }) => JSON.parse(out));
    const rate = results.reduce((sum, { calls }) => sum + calls, 0) / SECONDS;
    const slowest = Math.max(...results.map(({ slowest }) => slowest));
    if (bound) {
      row(
        `${isolates}, 10 ms a request`,
        rate,
        target(rate, "≥", bound),
        slowest,
        target(slowest, "≤", 2000),
      );
    } else row(`${isolates}, and 40 ms more for a delayed ACK`, rate, "", slowest, "");
  }
}

// One isolate. It counts the calls that end within the same seconds as the others do.
if (import.meta.main) {
  const start = Number(Deno.args[1]), end = start + SECONDS * 1000;
  await using isolate = app({ kv: Deno.args[0] });
  let calls = 0, slowest = 0;
  await Promise.all(
    range(64).map(async () => {
      for (let began; (began = Date.now()) < end;) {
        await isolate.read();
        const now = Date.now();
        if (now >= start && now < end) calls++;
        slowest = Math.max(slowest, now - began);
      }
    }),
  );
  console.log(JSON.stringify({ calls, slowest }));
  Deno.removeSync(scratch);
}
