import { AccessDeniedError } from "../errors.ts";
import { defineTable, OPERATOR, type Table } from "../store/table.ts";
import type { Plan } from "../store/transaction.ts";
import { canonical } from "../values/canonical.ts";
import type { Json, JsonObject } from "../values/json.ts";
import { actEntry, attempt } from "./acts.ts";
import type { Chains } from "./chains.ts";
import {
  type Conversation,
  conversationLabel,
  isActor,
  type Owner,
  requireTenant,
  restoreContext,
  storeContext,
  type TrustedContext,
} from "./context.ts";

const TOOL = "damper.binding";

interface Binding {
  actorId: string;
  tenantId: string;
  context: Json;
  /** The chain that records changes to this binding, unless that is the default chain. */
  chain?: string;
}

/** The actor that each conversation is bound to. */
export const bindingTable: Table<Binding, "agent" | "id"> = defineTable({
  name: "binding",
  key: ["agent", "id"],
  tenant: (_, binding) => binding.tenantId,
  people: (_, binding) => [binding.actorId],
  contents: (key, { context }) => ({ conversation: key, data: [key.agent, key.id, context] }),
  erase: "delete",
  expiresAt: "never",
  namesTenantChain: true,
});

/** What a binding permits, as text to compare. The request id is left out, as it grants nothing. */
const grants = (binding?: Binding): string | undefined =>
  binding && canonical({ ...binding.context as JsonObject, requestId: undefined });

/** Binds conversations to actors. Every change is recorded, and takes effect on the next call. */
export class Bindings {
  readonly #chains: Chains;

  constructor(chains: Chains) {
    this.#chains = chains;
  }

  async read(conversation: Conversation): Promise<TrustedContext | undefined> {
    const binding = await this.#chains.home.records.read(bindingTable.at(conversation));
    return binding && restoreContext(binding.context);
  }

  /**
   * A conversation's owner in this process's cache. It may be stale, so use it only to prefetch.
   */
  lastOwner(conversation: Conversation): Owner | undefined {
    return this.#chains.home.records.cache.get(bindingTable.at(conversation)).value as Binding;
  }

  /**
   * Creates a binding, or renews it for the same actor. With `renewOnly`, it never recreates a
   * binding that `unbind` has just removed.
   */
  bind(conversation: Conversation, context: TrustedContext, renewOnly = false): Promise<void> {
    requireTenant(context);
    const ledger = this.#chains.of(context);
    const at = bindingTable.at(conversation);
    const about = { conversation: conversationLabel(conversation) };
    const { actor: { id: actorId, roles }, tenantId, scopes = [] } = context;
    const binding = {
      actorId,
      tenantId,
      context: storeContext(context),
      chain: ledger.tenantChain,
    };
    return attempt(this.#chains, TOOL, context, about, async () => {
      while (true) {
        const before = await ledger.records.read(at);
        if (before ? !isActor(before, context) : renewOnly) {
          throw new AccessDeniedError("The conversation belongs to another actor.");
        }
        if (canonical(before) === canonical(binding)) return;
        const args = { action: before ? "renew" : "bind", roles, scopes };
        const isChange = grants(before) !== grants(binding);
        const entry = isChange
          ? actEntry(this.#chains, TOOL, context, { ...about, args })
          : undefined;
        const write = await ledger.stage(at, binding);
        const plan: Plan<"changed"> = (tx) =>
          grants(tx.get(at)) === grants(before) ? tx.put(write) : "changed";
        if (!await ledger.commit(entry, { plan })) return;
      }
    });
  }

  /** Removes a binding, even one that cannot be read. */
  async unbind(conversation: Conversation): Promise<void> {
    const ledger = this.#chains.home;
    const at = bindingTable.at(conversation);
    while (true) {
      const [{ version, value }] = await ledger.records.snapshots([at]);
      if (version === null) return;
      const { actorId: id = "unknown", tenantId = OPERATOR, chain } = value as Binding ?? {};
      const fields = { conversation: conversationLabel(conversation), args: { action: "unbind" } };
      const entry = actEntry(this.#chains, TOOL, { actor: { id, roles: [] }, tenantId }, fields);
      const plan: Plan<"changed"> = (tx) =>
        tx.snapshot(at).version === version ? tx.delete(at) : "changed";
      if (!await this.#chains.named(chain).commit(entry, { plan })) return;
    }
  }
}
