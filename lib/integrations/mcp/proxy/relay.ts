// Passes messages between the client and the server. Apart from the few methods that the proxy
// checks, messages pass unchanged, with their own ids.
import { expose } from "../../../core/intake.ts";
import { ownerOf } from "../../../identity/context.ts";
import { wordsForModel } from "../../../refusals.ts";
import { printFailure } from "../../../runtime/time.ts";
import { clip } from "../../../values/json.ts";
import { visible } from "../../../values/visible.ts";
import { Catalog } from "./catalog.ts";
import {
  CODES,
  failure,
  type Fields,
  idKey,
  isMessage,
  type Message,
  parse,
  type Respond,
} from "./messages.ts";
import type { Peer } from "./peer.ts";
import { ServerCalls } from "./server_calls.ts";
import { callTool, type Connection, findProblem } from "./tool_calls.ts";

const CANCELLED = "notifications/cancelled";
const TOOLS_CHANGED = "notifications/tools/list_changed";

/** One connection between a client and a server. */
export class Relay {
  readonly #connection: Connection;
  readonly #client: Peer;
  readonly #server: Peer;
  /** The client's requests that have no response yet, by id. */
  readonly #open = new Map<string, { request: Message; cancel(): void }>();
  /** The tool calls and checks that are under way. */
  readonly #work = new Set<Promise<unknown>>();

  constructor(
    client: Peer,
    server: Peer,
    settings: Pick<Connection, "policy" | "inbox" | "waitMs" | "closing">,
  ) {
    this.#client = client;
    this.#server = server;
    const catalog = new Catalog(settings.policy, server, () => this.#announceTools());
    this.#connection = { ...settings, client, catalog, serverCalls: new ServerCalls(server) };
  }

  /** Handles a line from the client. The messages of a batch go to the server one by one. */
  fromClient(line: string): void {
    const client = this.#client;
    let parsed;
    try {
      parsed = parse(line);
    } catch {
      return client.send(failure({}, CODES.parse, "The line is not JSON."));
    }
    if (!Array.isArray(parsed) || !parsed.length) {
      return this.#take(parsed, (response) => response && client.send(response));
    }
    const responses: Message[] = [];
    let left = parsed.length;
    for (const item of parsed) {
      this.#take(item, (response) => {
        if (response) responses.push(response);
        if (--left === 0 && responses.length) client.send(responses);
      });
    }
  }

  /** Handles a line from the server. A line that is not JSON-RPC is reported on standard error. */
  fromServer(line: string): void {
    let messages: unknown[];
    try {
      messages = [parse(line)].flat();
    } catch {
      messages = [line];
    }
    for (const message of messages) {
      if (!isMessage(message)) {
        const shown = visible(clip(wordsForModel(line.slice(0, 4000)), 200));
        console.error(`Damper: the server wrote a line that is not JSON-RPC: ${shown}`);
      } else if (message.method !== undefined || (message.error && message.id == null)) {
        if (message.method === TOOLS_CHANGED) this.#connection.catalog.invalidate();
        this.#client.send(message);
      } else this.#server.settle(message.id, message);
    }
  }

  /** Resolves when no tool call or check is under way. */
  async idle(): Promise<void> {
    while (this.#work.size) await Promise.all(this.#work);
  }

  /**
   * Fails every request that the server has not answered, and resolves when the failures are
   * recorded.
   */
  async end(reason: Error): Promise<void> {
    this.#server.end(reason);
    this.#connection.serverCalls.end(reason);
    await this.idle();
    await this.#connection.catalog.close();
  }

  /** Takes one of the client's messages. `done` is called once, with the response if there is one. */
  #take(message: unknown, done: Respond): void {
    if (!isMessage(message)) {
      return done(failure(Object(message), CODES.invalid, "This is not a JSON-RPC message."));
    }
    const { id, method, params } = message;
    if (method !== undefined && id !== undefined) return this.#takeRequest(message, done);
    if (method === "tools/call") this.#callTool(message, () => {}, new AbortController().signal);
    else if (method === undefined && this.#client.awaits(id)) this.#client.settle(id, message);
    else this.#server.send(message);
    if (method === CANCELLED) this.#open.get(idKey(params?.requestId))?.cancel();
    done();
  }

  #takeRequest(request: Message, done: Respond): void {
    const key = idKey(request.id);
    if (this.#open.has(key)) {
      return done(failure(request, CODES.invalid, "Another request with this id is still open."));
    }
    const controller = new AbortController();
    const respond: Respond = (response) => {
      if (this.#open.get(key)?.request !== request) return;
      this.#open.delete(key);
      done(response);
    };
    const cancel = (): void => {
      respond();
      controller.abort();
      this.#server.settle(request.id, new Error("The client cancelled it."));
    };
    this.#open.set(key, { request, cancel });
    if (request.method === "tools/call") return this.#callTool(request, respond, controller.signal);
    if (request.method === "initialize") {
      this.#connection.capabilities = request.params?.capabilities ?? {};
    }
    this.#server.forward(request, (response) => {
      if (response instanceof Error) {
        return respond(failure(request, CODES.internal, response.message));
      }
      if (this.#connection.serverCalls.resumeWithOutcome({ request, respond, response })) return;
      const checked = response.result ? this.#check(request, response.result) : undefined;
      if (!checked) return respond(response);
      this.#track(request, respond, checked.then((result) => respond({ ...response, result })));
    });
  }

  #callTool(request: Message, respond: Respond, signal: AbortSignal): void {
    const turn = { request, respond };
    if (!findProblem(request) && this.#connection.serverCalls.resumeWithInput(turn)) return;
    this.#track(request, respond, callTool(this.#connection, turn, signal));
  }

  /**
   * Filters or records a result before the client gets it. Returns `undefined` if neither is
   * needed.
   */
  #check(request: Message, result: Fields): Promise<Fields> | undefined {
    const { catalog } = this.#connection;
    switch (request.method) {
      case "initialize":
      case "server/discover":
        return catalog.filterInstructions(result);
      case "tools/list":
        return catalog.filterTools(request, result);
      case "resources/read":
      case "prompts/get":
        return this.#noteUntrustedText(request.method).then(() => result);
    }
  }

  /** Containment treats a resource or a prompt as untrusted text, like a tool's result. */
  async #noteUntrustedText(method: string): Promise<void> {
    const { core, principal, server } = this.#connection.policy;
    if (!core.containment) return;
    const owner = ownerOf(await principal.identify());
    const { exposure } = await core.containment.conversations.read(principal.conversation!, owner);
    if (!exposure) await expose(core, principal, { source: `${method} of ${server}` });
  }

  /**
   * Tracks `work` until it ends. If it fails, the client gets an error and never an unchecked
   * result.
   */
  #track(request: Message, respond: Respond, work: Promise<void>): void {
    const tracked: Promise<unknown> = work.catch((error) => {
      printFailure(request.method!)(error);
      respond(failure(request, CODES.internal, wordsForModel(error)));
    }).finally(() => this.#work.delete(tracked));
    this.#work.add(tracked);
  }

  /** Tells the client to list the tools again. A 2026 client is told only on its subscriptions. */
  #announceTools(): void {
    if (this.#connection.capabilities) this.#client.notify(TOOLS_CHANGED);
    for (const { request: { id, method, params } } of this.#open.values()) {
      if (method !== "subscriptions/listen" || !Object(params?.notifications).toolsListChanged) {
        continue;
      }
      this.#client.notify(TOOLS_CHANGED, {
        _meta: { "io.modelcontextprotocol/subscriptionId": id },
      });
    }
  }
}
