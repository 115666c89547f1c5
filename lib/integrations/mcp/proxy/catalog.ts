// Which of the server's tools and instructions the client may see and use.
import { type Definitions, type PinKind, Pins, toDefinitions } from "../../../core/tools/pins.ts";
import { mcpWords } from "../../../refusals.ts";
import { every, printFailure, type Repeating } from "../../../runtime/time.ts";
import { clip } from "../../../values/json.ts";
import { visible } from "../../../values/visible.ts";
import { envelopeOf, type Fields, type Message } from "./messages.ts";
import type { Peer } from "./peer.ts";
import type { Policy } from "./policy.ts";

const LIST_TIMEOUT_MS = 30_000;
const MAX_TOOLS = 10_000;
const POLL_MS = 500;

/** A definition that differs from the pinned one. `ref` is set while its approval request waits. */
interface Change {
  kind: PinKind;
  name: string;
  definition: string;
  ref?: string;
}

/**
 * Compares the server's definitions with the pinned ones, and asks an approver about each change.
 */
export class Catalog {
  readonly #policy: Policy;
  readonly #server: Peer;
  readonly #onAccepted: () => void;
  /** The tools as the server last listed them. */
  #listed = new Map<string, string>();
  /**
   * The read of the whole tool list. It is unset at first, and whenever the list may have changed.
   */
  #listing?: Promise<void>;
  #pinned: Definitions = new Map();
  readonly #changes = new Map<string, Change>();
  #poll?: Repeating;

  /** `onAccepted` is called when a hidden tool has become usable. */
  constructor(policy: Policy, server: Peer, onAccepted: () => void) {
    this.#policy = policy;
    this.#server = server;
    this.#onAccepted = onAccepted;
  }

  /** Notes that the server's list has changed. */
  invalidate(): void {
    this.#listing = undefined;
  }

  /**
   * Whether a tool matches its pin. The proxy lists the tools itself, because a client may call a
   * tool without listing it.
   */
  async standing(name: string, request: Message): Promise<"pinned" | "changed" | "unknown"> {
    // A server need not announce a change, so list the tools again before refusing one.
    if (this.#listed.size && !this.#isPinned(name)) this.invalidate();
    await this.#list(request);
    return this.#isPinned(name) ? "pinned" : this.#listed.has(name) ? "changed" : "unknown";
  }

  /** The input schema of a tool that is pinned. */
  schemaOf(name: string): unknown {
    return JSON.parse(this.#pinned.get(name)!).inputSchema;
  }

  /** A page of `tools/list`, without the tools that are denied or changed. */
  async filterTools(request: Message, result: Fields): Promise<Fields> {
    await this.#list(request);
    const tools = namedTools(result);
    const page = toDefinitions(tools);
    const pinned = await this.#review("tool", page);
    for (const [name, definition] of page) this.#listed.set(name, definition);
    const allowed = tools.filter(([name]) => this.#policy.for(name) !== "deny");
    const shown = allowed.filter(([name]) => pinned.get(name) === page.get(name));
    // A client must not cache a list that an approver may soon add to.
    const isProvisional = shown.length < allowed.length && "ttlMs" in result;
    return { ...result, tools: shown.map(([, tool]) => tool), ...isProvisional && { ttlMs: 0 } };
  }

  /** The result of `initialize` or `server/discover`, without instructions that have changed. */
  async filterInstructions(result: Fields): Promise<Fields> {
    const { instructions, ...rest } = result;
    const given = toDefinitions(instructions ? [["instructions", instructions]] : []);
    const pinned = await this.#review("instructions", given);
    return [...given].every(([name, text]) => pinned.get(name) === text) ? result : rest;
  }

  async close(): Promise<void> {
    await this.#poll?.stop();
  }

  #isPinned(name: string): boolean {
    return this.#listed.has(name) && this.#listed.get(name) === this.#pinned.get(name);
  }

  #list(request: Message): Promise<void> {
    return this.#listing ??= this.#readAllPages(request).catch((error) => {
      this.invalidate();
      throw error;
    });
  }

  async #readAllPages(request: Message): Promise<void> {
    const signal = AbortSignal.timeout(LIST_TIMEOUT_MS);
    const tools: [string, unknown][] = [];
    let cursor: unknown;
    do {
      const params = { ...envelopeOf(request), cursor };
      const page = await this.#server.request("tools/list", params, signal);
      for (const tool of namedTools(page)) tools.push(tool);
      if (tools.length > MAX_TOOLS) throw new Error(`The server lists over ${MAX_TOOLS} tools.`);
      cursor = page.nextCursor;
    } while (cursor);
    const all = toDefinitions(tools);
    await this.#review("tool", all);
    if (all.size && !this.#listed.size) this.#requirePatternsMatch([...all.keys()]);
    this.#listed = new Map(all);
  }

  /**
   * Throws if a pattern matches no tool, because a misspelt pattern leaves its tool unguarded. No
   * pattern has to anticipate a tool, since a new tool is refused until it is accepted. A pinned
   * tool that the server no longer lists still counts as a match.
   */
  #requirePatternsMatch(listed: string[]): void {
    const pinned = [...this.#pinned.keys()];
    const unmatched = this.#policy.unusedPatterns([...listed, ...pinned]);
    if (!unmatched.length) return;
    const patterns = unmatched.map((pattern) => JSON.stringify(pattern)).join(" or ");
    // The model reads this, so it gets no name that has yet to be accepted.
    throw mcpWords.unmatched(patterns, visible(clip(pinned.join(", "), 1000)));
  }

  async #pins(kind: PinKind): Promise<Pins> {
    const { core, principal, server } = this.#policy;
    return new Pins(core, (await principal.identify()).tenantId, server, kind);
  }

  /**
   * Opens an approval request for each newly changed definition in `given`, and returns the pins.
   */
  async #review(kind: PinKind, given: Definitions): Promise<Definitions> {
    const pins = await this.#pins(kind);
    const pinned = new Map(await pins.read(given));
    for (const [name, definition] of given) {
      const key = `${kind} ${name}`;
      if (pinned.get(name) === definition) {
        this.#changes.delete(key);
        continue;
      }
      const isDenied = kind === "tool" && this.#policy.for(name) === "deny";
      if (isDenied || this.#changes.get(key)?.definition === definition) continue;
      const change: Change = { kind, name, definition };
      this.#changes.set(key, change);
      const result = await pins.accept(name, pinned.get(name), definition);
      if (result.status === "completed") pinned.set(name, definition);
      else console.error(`Damper: "${visible(name)}" is new or has changed, and is hidden.`);
      // Only requests in the built-in inbox can be polled. Otherwise the next listing asks again.
      if (result.status === "pending" && !this.#policy.core.approval.adapter) {
        change.ref = result.ref;
        this.#poll ??= every(POLL_MS, "reading the inbox", () => this.#takeDecisions());
      } else this.#changes.delete(key);
    }
    if (kind === "tool") this.#pinned = pinned;
    return pinned;
  }

  /** Pins each change that has been approved, and tells the client. */
  async #takeDecisions(): Promise<void> {
    for (const [key, { kind, name, definition, ref }] of [...this.#changes]) {
      if (!ref) continue;
      const { state, running } = await this.#policy.core.approval.requests.require(ref)
        .catch(() => ({ state: "unreadable", running: undefined }));
      if (state === "waiting" || running) continue;
      this.#changes.delete(key);
      if (state !== "approved" && state !== "done") continue;
      await this.#review(kind, new Map([[name, definition]])).catch(printFailure("pinning"));
      if (kind === "tool" && this.#isPinned(name)) this.#onAccepted();
    }
  }
}

function namedTools({ tools }: Fields): [name: string, tool: unknown][] {
  if (!Array.isArray(tools)) throw new Error("The server's answer to tools/list has no list.");
  return tools.filter((tool) => typeof tool?.name === "string").map((tool) => [tool.name, tool]);
}
