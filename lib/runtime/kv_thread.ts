// Deno's client for a remote database retries a failing request forever, even after `close()`, and
// keeps the process alive. Running the client in a worker thread makes it possible to stop it.
import { Worker } from "node:worker_threads";
import { GovernanceConfigError } from "../errors.ts";
import { withoutPasswords } from "../values/thrown.ts";
import { requireKvFlag } from "./kv.ts";

const SOURCE = (adapt: string): string => `
const { parentPort, workerData: { url, token } } = require("node:worker_threads");
const opening = (async () => {
  // Deno takes the token only from its own variable, which an attached database needs back.
  const name = "DENO_KV_ACCESS_TOKEN", own = Deno.env.get(name);
  if (token) Deno.env.set(name, token);
  const kv = Deno.openKv(url);
  if (token) own === undefined ? Deno.env.delete(name) : Deno.env.set(name, own);
  return (${adapt})(await kv);
})();
opening.catch(() => {});
parentPort.on("message", ({ id, method, args }) =>
  opening.then((target) => target[method]?.(...args)).then(
    (value) => parentPort.postMessage({ id, value }),
    ({ name, message }) => parentPort.postMessage({ id, error: { name, message } }),
  ));
`;

/** `adapt(await Deno.openKv(url))`, in a thread. `abort()` and `close()` end all of its requests. */
export async function inKvThread<T extends object>(
  url: string,
  token: string | undefined,
  adapt: (kv: never) => T,
): Promise<T> {
  requireKvFlag();
  const waiting = new Map<number, PromiseWithResolvers<unknown>>();
  let thread: Worker | undefined;
  let ids = 0;

  function abort(error: unknown = new Error("the request was given up")): void {
    thread?.terminate();
    thread = undefined;
    for (const { reject } of waiting.values()) reject(error);
    waiting.clear();
  }

  function start(): Worker {
    const own = new Worker(SOURCE(String(adapt)), { eval: true, workerData: { url, token } });
    return own.on("error", abort).on("message", ({ id, value, error }) => {
      const answer = waiting.get(id);
      waiting.delete(id);
      if (!waiting.size) own.unref();
      if (error) answer?.reject(Object.assign(new Error(), error));
      else answer?.resolve(value);
    });
  }

  const remote = (method: string) => (...args: unknown[]): Promise<unknown> => {
    const answer = Promise.withResolvers();
    waiting.set(++ids, answer);
    (thread ??= start()).ref();
    thread.postMessage({ id: ids, method, args });
    return answer.promise;
  };

  await remote("open")().catch((cause) => {
    abort();
    throw new GovernanceConfigError(withoutPasswords(`Cannot open ${url}: ${cause.message}`));
  });
  const methods = Object.keys(adapt({} as never)).map((name) => [name, remote(name)]);
  return { ...Object.fromEntries(methods), abort: () => abort(), close: () => abort() };
}
