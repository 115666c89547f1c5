// Runs and checks stored requests as those who asked, through the one pipeline.
import { type CheckEdit, keptText } from "../approvals/inbox.ts";
import { isOpen, type RequestRecord, tooLate } from "../approvals/request.ts";
import { type Payload, payloadAt } from "../approvals/requests.ts";
import type { Runner } from "../approvals/watcher.ts";
import { ApprovalDeniedError, GovernanceConfigError, IdempotencyMismatchError } from "../errors.ts";
import { isActor, restoreContext, type TrustedContext } from "../identity/context.ts";
import type { Principal } from "../identity/identity.ts";
import { refusals } from "../refusals.ts";
import { fromExact } from "../values/exact.ts";
import { unwrap } from "./answer.ts";
import type { Core } from "./core.ts";
import type { Definition, Registry } from "./registry.ts";

/** The way from the inbox back to a governor's tools. */
export function createRunner(core: Core, registry: Registry): Runner & { checkEdit: CheckEdit } {
  const { identity, services: { ledger, switches } } = core;
  const find = (request: RequestRecord): ReturnType<Registry["find"]> =>
    request.needsTurn ? "model" : registry.find(request);

  function definitionFor(request: RequestRecord, consequence: string): Definition {
    const definition = find(request);
    if (typeof definition !== "string") return definition;
    const why = definition === "model"
      ? "runs only when the model repeats the call"
      : "is not defined in this process";
    throw new GovernanceConfigError(`"${request.tool}" ${why}. ${consequence}`);
  }

  function requester(request: RequestRecord, payload: Payload): Principal {
    const { conversation } = request;
    if (payload.context !== undefined) {
      return identity.of(restoreContext(payload.context), conversation);
    }
    // The conversation's present context, so that roles lost since the request stay lost.
    async function identify(): Promise<TrustedContext> {
      const context = await identity.lookUp(conversation);
      if (context && isActor(request, context)) return context;
      throw refusals.noIdentity("the conversation is no longer bound to the actor who asked.");
    }
    return { identify, conversation, isLookedUp: true };
  }

  return {
    where: (request) =>
      typeof find(request) === "string" ? find(request) as "model" | "elsewhere" : "here",

    readSwitches: () => switches.read().then((list) => (request) => !!list.find(request)),

    async run(request) {
      const definition = definitionFor(request, "The approval is not spent.");
      const payload = isOpen(request) &&
        (await ledger.records.snapshot(payloadAt(request.ref))).value;
      if (!payload) {
        throw isOpen(request)
          ? new ApprovalDeniedError("The request's arguments are damaged.")
          : tooLate(request);
      }
      const resumes = { ...request, edited: payload.edited };
      return unwrap(
        await definition.run({
          principal: requester(request, payload),
          input: fromExact(payload.args),
          isParsed: true,
          resumes,
        }),
      );
    },

    async checkEdit(request, payload, input) {
      const { tool } = definitionFor(request, "Its arguments cannot be edited here.");
      const principal = requester(request, payload);
      const before = await core.examine({
        tool,
        principal,
        input: fromExact(payload.args),
        isParsed: true,
      });
      const { call, refused, demand } = await core.examine({ tool, principal, input });
      if (refused) throw refused.error;
      if (tool.idempotency && await call.idempotencyKey() !== await before.call.idempotencyKey()) {
        throw new IdempotencyMismatchError("An edit must keep the call's idempotency key.");
      }
      const { json: args, fingerprint, restorable } = call.exact;
      if (!restorable) {
        throw refusals.invalidArguments("they hold an instance of a class, which cannot be stored");
      }
      const logged = { before: before.call.loggedArgs, after: call.loggedArgs };
      return { args, fingerprint, need: demand?.need, reason: keptText(demand?.reason), logged };
    },
  };
}
