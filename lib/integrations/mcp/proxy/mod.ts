/**
 * The proxy behind `damper proxy`, which governs any MCP server over stdio. It needs no MCP SDK.
 *
 * @module
 */
import type { Readable, Writable } from "node:stream";
import { abortable, deadline } from "../../../runtime/time.ts";
import { isPlainObject } from "../../../values/json.ts";
import * as is from "../../../values/options.ts";
import { Peer } from "./peer.ts";
import { Policy, type PolicyOptions } from "./policy.ts";
import { Relay } from "./relay.ts";
import { startServer } from "./server_process.ts";

export { startNewConversation } from "./new_conversation.ts";
export type { PolicyOptions, ProxyPolicy } from "./policy.ts";

/** Options of {@linkcode runProxy}. */
export interface ProxyOptions extends PolicyOptions {
  /** The server's program, and its arguments. */
  command: readonly string[];
  /** The client's messages. */
  input: Readable;
  /** Where the client reads. Nothing else may write to it. */
  output: Writable;
  /**
   * The command that opens the dashboard. It is shown when a call is still waiting for approval.
   */
  inbox: string;
  /**
   * How long a call waits for approval, in milliseconds. Most clients give up after 60 seconds.
   * @default {50000}
   */
  waitMs?: number;
  /** Ends the proxy and the server. */
  signal?: AbortSignal;
}

const OPTIONS = is.fields({
  policy: is.when("a plain object", isPlainObject),
  ask: is.texts,
  deny: is.texts,
  waitMs: is.when<number>("from 0 to a day", (ms) => ms >= 0 && ms <= 86_400_000),
  signal: is.object,
}, {
  // If a name could contain "__", tools of two servers could get the same name in the audit log.
  name: is.when<string>(
    'up to 64 letters and digits, which a single "-" or "_" may separate',
    (name) => /^[a-z\d]+(?:[-_][a-z\d]+)*$/i.test(name) && name.length <= 64,
  ),
  command: is.when<string[]>("a program and its arguments", (list) => !!list?.[0]),
  input: is.withMethods("on"),
  output: is.withMethods("write"),
  inbox: is.text,
});

/**
 * At shutdown, how long to wait for the last calls to reach the server, and for its last output.
 */
const DRAIN_MS = 500;

/**
 * Starts a server, and relays between it and a client until either ends. It resolves once the server
 * has gone and every outcome is stored.
 *
 * @param options The server's command, the client's streams, and the policy.
 * @throws {GovernanceConfigError} If the policy is wrong, or the server cannot be started.
 * @throws {Error} If the server fails, or a message is too large.
 * @example
 * ```ts
 * import { once } from "node:events";
 * import { PassThrough } from "node:stream";
 * import { assertEquals } from "@std/assert";
 * import { runProxy } from "@damper/damper/proxy";
 *
 * const [input, output] = [new PassThrough(), new PassThrough()];
 * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
 * const proxy = runProxy({
 *   name: "files",
 *   command: ["cat"], // Your server's command. A denied call never reaches the server.
 *   policy: { kv: ":memory:", context },
 *   deny: ["delete_*"],
 *   inbox: "damper dashboard",
 *   input,
 *   output,
 * });
 *
 * const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "delete_file" } };
 * input.write(`${JSON.stringify(call)}\n`);
 * const [line] = await once(output, "data");
 * assertEquals(JSON.parse(String(line)).result.isError, true);
 * input.end();
 * await proxy;
 * ```
 */
export async function runProxy(options: ProxyOptions): Promise<void> {
  const policy = new Policy(is.parseOptions("proxy", OPTIONS, options));
  try {
    // Do not start the server if the audit log is unavailable.
    await policy.gov.audit.status();
    await relayUntilEnd(policy, options);
  } finally {
    await policy.gov.close();
  }
}

async function relayUntilEnd(policy: Policy, options: ProxyOptions): Promise<void> {
  const { inbox, waitMs = 50_000, signal = new AbortController().signal } = options;
  const child = await startServer(options.command);
  const client = new Peer("client", options.input, options.output);
  const server = new Peer("server", child.stdout, child.stdin);
  const closing = new AbortController();
  const relay = new Relay(client, server, { policy, inbox, waitMs, closing: closing.signal });
  const briefly = (work: Promise<unknown>): Promise<unknown> =>
    deadline(work, DRAIN_MS).catch(() => {});

  const serverOutput = server.read(client, (line) => relay.fromServer(line));
  const serverEnd = Promise.race([serverOutput, child.exited]).then(async () => {
    const { code, signal } = await deadline(child.exited, DRAIN_MS).catch(() => {
      throw new Error("The server closed its output.");
    });
    if (code !== 0) throw new Error(`The server ended with ${signal ?? `the exit code ${code}`}.`);
    return new Error("The server has ended.");
  });
  const clientEnd = client.read(server, (line) => relay.fromClient(line))
    .then(() => new Error("The client has gone."));
  let isFault = false;
  const reason = await abortable(
    Promise.race([serverEnd, clientEnd]),
    signal,
    () => new Error("The proxy was stopped."),
  ).catch((error: Error) => (isFault = !signal.aborted, error));

  options.input.destroy();
  closing.abort();
  await briefly(Promise.race([relay.idle(), child.exited]));
  await child.stop();
  await briefly(serverOutput);
  await relay.end(reason);
  await deadline(client.flush(), 10 * DRAIN_MS).catch(() => {});
  if (isFault) throw reason;
}
