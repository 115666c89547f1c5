import { ApprovalDeniedError, GovernanceConfigError } from "../errors.ts";
import { isActorOf, type TrustedContext } from "../policy/context.ts";
import { fromExact } from "../values/exact.ts";
import { heldAddress, type RequestRecord } from "./approval_request.ts";
import { restoredContext } from "./bindings.ts";
import type { CallRequest, Principal } from "./call.ts";
import type { Ending } from "./execution.ts";
import type { Identity } from "./identity.ts";
import type { Ledger } from "./ledger.ts";
import { refusals } from "./refusals.ts";

/** A tool that this process can run outside a turn. */
export interface Resumable {
  run(request: Pick<CallRequest, "principal" | "input" | "isParsed" | "resumes">): Promise<Ending>;
}

/** Who can run a request: a tool here, only the model by repeating the call, or another process. */
export type FindRunner = (request: RequestRecord) => Resumable | "model" | "elsewhere";

/** Runs approved requests, as those who asked. */
export class Resumer {
  readonly #ledger: Ledger;
  readonly #identity: Identity;
  readonly #find: FindRunner;

  constructor(ledger: Ledger, identity: Identity, find: FindRunner) {
    this.#ledger = ledger;
    this.#identity = identity;
    this.#find = find;
  }

  runner(request: RequestRecord): ReturnType<FindRunner> {
    return request.needsTurn ? "model" : this.#find(request);
  }

  /** Sends a request through the pipeline, which spends its approval if it runs. */
  async resume(request: RequestRecord): Promise<Ending> {
    const { ref, actorId, tenantId, conversation } = request;
    const runner = this.runner(request);
    if (typeof runner === "string") {
      const why = runner === "model"
        ? "runs only when the model repeats the call"
        : "is not defined in this process";
      throw new GovernanceConfigError(`"${request.tool}" ${why}. The approval is not spent.`);
    }
    const held = await this.#ledger.records.read(heldAddress(ref));
    if (!held) throw new ApprovalDeniedError("The request has expired, or is spent.");
    const principal = held.context === undefined
      ? this.#present(request)
      : this.#identity.of(restoredContext(held.context), conversation);
    const resumes = { ref, actorId, tenantId };
    return await runner.run({ principal, input: fromExact(held.args), isParsed: true, resumes });
  }

  /** The conversation's present context, so that roles lost since the request stay lost. */
  #present(request: RequestRecord): Principal {
    const { conversation } = request;
    const identify = async (): Promise<TrustedContext> => {
      const context = await this.#identity.lookUp(conversation);
      if (context && isActorOf(request, context)) return context;
      throw refusals.noIdentity("the conversation is no longer bound to the actor who asked.");
    };
    return { identify, conversation, isLookedUp: true };
  }
}
