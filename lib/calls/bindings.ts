import { AccessDeniedError, GovernanceConfigError, messageOf } from "../errors.ts";
import { type Address, addressOf } from "../kv/address.ts";
import {
  type Conversation,
  freezeContext,
  isActorOf,
  type TrustedContext,
} from "../policy/context.ts";
import { fromExact, toExact } from "../values/exact.ts";
import type { Json } from "../values/json.ts";
import type { Ledger } from "./ledger.ts";

interface Binding {
  actorId: string;
  tenantId: string;
  context: Json;
}

/** A context in the form that is stored, or a `config_error` if it would not come back the same. */
export function storedContext(context: TrustedContext): Json {
  let problem = "it holds an instance of a class";
  try {
    const { json, restorable } = toExact(context);
    if (restorable) return json;
  } catch (error) {
    problem = messageOf(error);
  }
  throw new GovernanceConfigError(`The context's "attributes" cannot be stored: ${problem}.`);
}

/** The context that {@linkcode storedContext} stored. */
export function restoredContext(json: Json): TrustedContext {
  return freezeContext(fromExact(json) as TrustedContext);
}

const addressFor = ({ agent, id }: Conversation): Address<Binding> =>
  addressOf("binding", agent, id);

/** Whose each conversation is. Nothing is cached, so a change takes effect on the next call. */
export class Bindings {
  readonly #ledger: Ledger;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  async read(conversation: Conversation): Promise<TrustedContext | undefined> {
    const binding = await this.#ledger.records.read(addressFor(conversation));
    return binding && restoredContext(binding.context);
  }

  /** Binds, or renews for the same actor. With `renewOnly`, it does not outrun an `unbind`. */
  async bind(
    conversation: Conversation,
    context: TrustedContext,
    renewOnly = false,
  ): Promise<void> {
    const address = addressFor(conversation);
    const { actor: { id: actorId }, tenantId } = context;
    const binding = { actorId, tenantId, context: storedContext(context) };
    const write = await this.#ledger.records.stage(address, binding);
    await this.#ledger.commit(undefined, {
      plan(tx) {
        const owner = tx.get(address);
        if (owner ? !isActorOf(owner, context) : renewOnly) {
          throw new AccessDeniedError("The conversation belongs to another actor.");
        }
        tx.put(write);
      },
    });
  }

  async unbind(conversation: Conversation): Promise<void> {
    const address = addressFor(conversation);
    await this.#ledger.commit(undefined, {
      plan(tx) {
        tx.peek(address);
        tx.delete(address);
      },
    });
  }
}
