import { Buffer } from "node:buffer";

function close(connection: Deno.Conn): void {
  try {
    connection.close();
  } catch {
    // It was closed already.
  }
}

/**
 * Deno's KV client leaves Nagle's algorithm on, and on loopback each request of a few kB then waits
 * 40 ms for a delayed ACK. This relay answers every packet with an HTTP/2 frame of no known type,
 * which the client ignores and which carries the ACK, so that a request takes only its own time.
 */
export function promptRelay(url: string): { url: string } & Disposable {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const ignored = Buffer.of(0, 0, 0, 0xfa, 0, 0, 0, 0, 0);
  const open = new Set<() => void>();
  const relay = async (client: Deno.TcpConn) => {
    const server = await Deno.connect({ hostname: "127.0.0.1", port: Number(new URL(url).port) });
    for (const side of [client, server]) side.setNoDelay(true);
    const back = client.writable.getWriter(), forth = server.writable.getWriter();
    let held = Buffer.alloc(0), isStarted = false;
    // A client that is killed must not leave the server waiting for it to hang up.
    const hangUp = () => [client, server].forEach(close);
    open.add(hangUp);
    await Promise.race([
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
    ]).finally(hangUp);
  };
  (async () => {
    for await (const client of listener) relay(client).catch(() => {});
  })();
  return {
    url: `http://127.0.0.1:${listener.addr.port}`,
    [Symbol.dispose]() {
      listener.close();
      for (const hangUp of open) hangUp();
    },
  };
}
