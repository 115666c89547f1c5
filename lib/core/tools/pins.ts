// Pins an MCP server's tool definitions and instructions. The first ones are trusted. A later change
// needs an ordinary approval request, whose arguments are the old and the new definition.
import { hash } from "node:crypto";
import { changedPaths } from "../../approvals/history.ts";
import { always } from "../../approvals/policy.ts";
import { actEntry } from "../../identity/acts.ts";
import type { TrustedContext } from "../../identity/context.ts";
import { defineTable, type Table } from "../../store/table.ts";
import { canonical } from "../../values/canonical.ts";
import type { CallResult } from "../call.ts";
import type { Core } from "../core.ts";
import type { Tool } from "./tool.ts";

/** The canonical JSON of each definition, by its name. */
export type Definitions = ReadonlyMap<string, string>;

/** What is pinned: a server's tools, or its instructions. */
export type PinKind = "tool" | "instructions";

type PinKey = "app" | "tenantId" | "server" | "kind";

/** Each server's pins. Deleting them would trust whatever comes next, so nothing does. */
export const pins: Table<{ definitions: [string, string][] }, PinKey> = defineTable({
  name: "pin",
  key: ["app", "tenantId", "server", "kind"],
  tenant: (key) => key.tenantId,
  people: "nobody",
  erase: "keep",
  expiresAt: "never",
  repair: () => ({ definitions: [] }),
});

/** The tool whose approval request accepts a new or changed definition. */
export const ACCEPT: Tool = {
  name: "mcp.accept_definition",
  approval: always(
    "A server has changed or added a definition, which the model would read. " +
      'It is hidden until you approve. Compare "old" with "new".',
  ),
  needsTurn: true,
};

/** One server's pins of one kind. */
export class Pins {
  readonly #core: Core;
  readonly #key: { app: string; tenantId: string; server: string; kind: PinKind };
  /** The server is the requester, so that its user may be the approver. */
  readonly #requester: TrustedContext;

  constructor(core: Core, tenantId: string, server: string, kind: PinKind) {
    this.#core = core;
    this.#key = { app: core.chains.home.chain, tenantId, server, kind };
    this.#requester = { actor: { id: `mcp__${server}`, roles: [] }, tenantId };
  }

  /** The pinned definitions. If the server has never been seen, `first` are pinned. */
  read(first: Definitions): Promise<Definitions> {
    return this.#update((pinned) => pinned ? undefined : ["pin", first]);
  }

  /** Pins `definition` in place of `old` if an approver has accepted it, and otherwise asks for that. */
  accept(name: string, old: string | undefined, definition: string): Promise<CallResult> {
    const { server, kind } = this.#key;
    const both: [unknown, unknown] = [JSON.parse(old ?? "null"), JSON.parse(definition)];
    const changed = changedPaths(both, both).map((path) => path.join(".")).join(", ");
    return this.#core.calls.run({
      tool: ACCEPT,
      principal: this.#core.identity.of(this.#requester),
      input: {
        server,
        ...kind === "tool" && { tool: name },
        ...changed && { changed },
        new: both[1],
        old: both[0],
      },
      execute: async () => {
        await this.#update(() => ["change", new Map([[name, definition]])]);
      },
    });
  }

  /** Adds the definitions that `decide` gives, in one commit with an entry that has their hashes. */
  async #update(
    decide: (pinned?: Definitions) => [action: string, added: Definitions] | undefined,
  ): Promise<Definitions> {
    const { chains } = this.#core;
    const { server, kind } = this.#key;
    const at = pins.at(this.#key);
    while (true) {
      const { value, version, error } = await chains.home.records.snapshot(at);
      if (version !== null && !value) throw error;
      const pinned = value && new Map(value.definitions);
      const [action, added] = decide(pinned) ?? [];
      if (!added) return pinned!;
      const next = new Map([...pinned ?? [], ...added]);
      const sha256 = Object.fromEntries([...added].map(([id, text]) => [id, hash("sha256", text)]));
      const entry = actEntry(chains, "damper.pin", this.#requester, {
        args: { action: action!, server, kind, sha256 },
      });
      const ledger = chains.ofOrHome(this.#requester);
      const write = await ledger.stage(at, { definitions: [...next] });
      const lostRace = await ledger.commit(entry, {
        plan: (tx) => tx.snapshot(at).version === version ? void tx.put(write) : true,
      });
      if (!lostRace) return next;
      await ledger.records.unstage(write);
    }
  }
}

/** Definitions by name. Several with one name count as one, so that none can hide behind another. */
export function toDefinitions(items: readonly (readonly [string, unknown])[]): Definitions {
  return new Map([...Map.groupBy(items, ([name]) => name)].map(([name, all]) => [
    name,
    canonical(all.length > 1 ? all.map(([, item]) => item) : all[0][1]),
  ]));
}
