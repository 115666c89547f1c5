import { AccessDeniedError } from "../errors.ts";
import { type Address, address } from "../store/address.ts";
import type { RecordReader } from "../store/assumptions.ts";
import type { Snapshot } from "../store/record_cache.ts";
import { valueOrThrow } from "../store/records.ts";
import type { Plan } from "../store/transaction.ts";
import { canonical } from "../values/canonical.ts";
import type { Json, JsonObject } from "../values/json.ts";
import {
  type Conversation,
  conversationLabel,
  isActor,
  restoreContext,
  storeContext,
  type TrustedContext,
} from "./context.ts";
import type { Operations } from "./operations.ts";

const TOOL = "damper.binding";

interface Binding {
  actorId: string;
  tenantId: string;
  context: Json;
  /** Where its entries go, if not to the default chain. */
  chain?: string;
}

const bindingAt = ({ agent, id }: Conversation): Address<Binding> => address("binding", agent, id);

/** What a context permits. A request id only labels entries. */
const grants = (binding?: Binding): string | undefined =>
  binding && canonical({ ...binding.context as JsonObject, requestId: undefined });

/** Whose each conversation is. Every change is an entry, and takes effect on the next call. */
export class Bindings {
  readonly #operations: Operations;

  constructor(operations: Operations) {
    this.#operations = operations;
  }

  /** That a conversation has no binding is never taken from `reader`, which may be a cache. */
  async read(
    conversation: Conversation,
    reader?: RecordReader,
  ): Promise<TrustedContext | undefined> {
    const at = bindingAt(conversation);
    const { records } = this.#operations.ledger;
    const [found] = await (reader && records.cache.get(at).value ? reader : records).snapshots([
      at,
    ]);
    const binding = valueOrThrow(found as Snapshot<Binding>);
    return binding && restoreContext(binding.context);
  }

  /** Binds, or renews for the same actor. With `renewOnly`, it does not outrun an `unbind`. */
  bind(conversation: Conversation, context: TrustedContext, renewOnly = false): Promise<void> {
    const ledger = this.#operations.chains.of(context);
    const at = bindingAt(conversation);
    const about = { conversation: conversationLabel(conversation) };
    const { actor: { id: actorId, roles }, tenantId, scopes = [] } = context;
    const binding = { actorId, tenantId, context: storeContext(context), chain: ledger.member };
    return this.#operations.attempt(TOOL, context, about, async () => {
      while (true) {
        const before = await ledger.records.read(at);
        if (before ? !isActor(before, context) : renewOnly) {
          throw new AccessDeniedError("The conversation belongs to another actor.");
        }
        if (canonical(before) === canonical(binding)) return;
        const args = { action: before ? "renew" : "bind", roles, scopes };
        const isChange = grants(before) !== grants(binding);
        const entry = isChange
          ? this.#operations.entry(TOOL, context, { ...about, args })
          : undefined;
        const write = await ledger.stage(at, binding);
        const plan: Plan<"changed"> = (tx) =>
          grants(tx.get(at)) === grants(before) ? tx.put(write) : "changed";
        if (!await ledger.commit(entry, { plan })) return;
      }
    });
  }

  /** Also removes a binding that cannot be read. */
  async unbind(conversation: Conversation): Promise<void> {
    const { ledger } = this.#operations;
    const at = bindingAt(conversation);
    while (true) {
      const [{ version, value }] = await ledger.records.snapshots([at]);
      if (version === null) return;
      const { actorId: id = "unknown", tenantId = "unknown", chain } = value as Binding ?? {};
      const fields = { conversation: conversationLabel(conversation), args: { action: "unbind" } };
      const entry = this.#operations.entry(TOOL, { actor: { id, roles: [] }, tenantId }, fields);
      const plan: Plan<"changed"> = (tx) =>
        tx.snapshot(at).version === version ? tx.delete(at) : "changed";
      if (!await this.#operations.chains.named(chain).commit(entry, { plan })) return;
    }
  }
}
