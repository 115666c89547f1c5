// Runs approved requests and checks edits, as the requester and through the usual pipeline.
import { type CheckEdit, keptText } from "../approvals/inbox.ts";
import { isOpen, type RequestRecord, tooLate } from "../approvals/request.ts";
import { type Payload, payloads } from "../approvals/request_records.ts";
import type { Runner } from "../approvals/watcher.ts";
import { digest } from "../containment/conversations.ts";
import { ApprovalDeniedError, GovernanceConfigError, IdempotencyMismatchError } from "../errors.ts";
import { isActor, restoreContext, type TrustedContext } from "../identity/context.ts";
import type { Principal } from "../identity/identity.ts";
import { refusals } from "../refusals.ts";
import { fromExact } from "../values/exact.ts";
import { unwrap } from "./answer.ts";
import { Call } from "./call.ts";
import type { Calls } from "./calls.ts";
import type { Services } from "./services.ts";
import type { Definition, Registry } from "./tools/registry.ts";

/** Connects the inbox to a governor's tools. */
export function createRunner(
  services: Services,
  calls: Calls,
  registry: Registry,
): Runner & { checkEdit: CheckEdit } {
  const { identity, chains, switches, containment } = services;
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
    // Look up the conversation's current context, so that a role revoked since the request does not
    // count.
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
        (await chains.home.records.snapshot(payloads.at(request))).value;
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

    // Anyone can copy a notice's wording, so store its digest to prove that a Flue signal came from
    // Damper.
    async rememberNotice({ conversation, message, ...owner }) {
      if (!conversation) return;
      await containment?.conversations.vouch(conversation, owner, { notices: [digest(message)] });
    },

    async checkEdit(request, payload, input) {
      const { tool } = definitionFor(request, "Its arguments cannot be edited here.");
      const principal = requester(request, payload);
      const { call, verdict } = await calls.preview({ tool, principal, input });
      if (verdict.status === "refused") throw verdict.error;
      const before = new Call({ tool, principal, input: fromExact(payload.args) }, chains);
      before.ctx = call.ctx;
      if (
        tool.idempotency &&
        call.key !== await identity.run(principal, () => before.idempotencyKey())
      ) {
        throw new IdempotencyMismatchError("An edit must keep the call's idempotency key.");
      }
      const { json: args, fingerprint, restorable } = call.exact;
      if (!restorable) {
        throw refusals.invalidArguments("they hold an instance of a class, which cannot be stored");
      }
      const logged = { before: before.loggedArgs, after: call.loggedArgs };
      return {
        args,
        fingerprint,
        need: call.demand?.need,
        reason: keptText(call.demand?.reason),
        logged,
      };
    },
  };
}
