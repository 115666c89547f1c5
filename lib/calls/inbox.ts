import { AccessDeniedError, ApprovalDeniedError } from "../errors.ts";
import {
  type Conversation,
  freezeContext,
  labelOf,
  type TrustedContext,
} from "../policy/context.ts";
import { credentialMasker } from "../redaction/redactors.ts";
import { canonical } from "../values/canonical.ts";
import { fromExact } from "../values/exact.ts";
import type { Json } from "../values/json.ts";
import { checkOptions } from "../values/options.ts";
import { toPlain } from "../values/plain.ts";
import {
  heldAddress,
  isRef,
  liveRequest,
  requestAddress,
  type RequestRecord,
} from "./approval_request.ts";
import { discard } from "./approval_step.ts";
import type { Ledger } from "./ledger.ts";
import { checkListOptions, type ListOptions, type Operations } from "./operator.ts";

const READS_AT_ONCE = 25;

/** A call that waits for a decision. */
export interface PendingApproval {
  /** Names the request for `decide` and `resume`. */
  ref: string;
  /** The tenant. */
  tenantId: string;
  /** Who asked. */
  actorId: string;
  /** The tool. */
  tool: string;
  /** The arguments that will run, with only credentials masked. */
  args: Json | undefined;
  /** Whether anything in `args` is masked, and so cannot be read before it is approved. */
  masked: boolean;
  /** Why the tool asks. */
  reason?: string;
  /** The role that may decide. */
  role: string;
  /** The id in the log of the call that asked. */
  callId: string;
  /** The conversation that asked. */
  conversation?: Conversation;
  /** ISO 8601. */
  requestedAt: string;
  /** ISO 8601. */
  expiresAt: string;
}

/** A person's answer to a request. */
export interface ApprovalVerdict {
  /** The approver: of the request's tenant, with its role, and not the one who asked. */
  by: TrustedContext;
  /** Whether the call may run. */
  approve: boolean;
  /** Why. It goes to the log, and not to the model. */
  reason?: string;
}

/** The requests, from the side of those who decide. */
export class Inbox {
  readonly #ledger: Ledger;
  readonly #operations: Operations;

  constructor(ledger: Ledger, operations: Operations) {
    this.#ledger = ledger;
    this.#operations = operations;
  }

  /** The request that `ref` names, or an `approval_denied`. */
  async find(ref: string): Promise<RequestRecord> {
    const stored = isRef(ref) ? await this.#ledger.records.read(requestAddress(ref)) : undefined;
    if (stored) await this.#dropIfExpired(stored);
    return this.#require(stored, ref);
  }

  /** The requests that have not expired. Those that have are deleted on the way. */
  async all(): Promise<RequestRecord[]> {
    const requests: RequestRecord[] = [];
    for await (const [, request] of this.#ledger.records.scan(requestAddress())) {
      if (!await this.#dropIfExpired(request)) requests.push(request);
    }
    return requests.sort((a, b) => a.requestedAt - b.requestedAt);
  }

  /** The undecided requests, oldest first, without their arguments. */
  async pending(tenantId?: string): Promise<RequestRecord[]> {
    return (await this.all()).filter((request) =>
      request.status === "pending" && (tenantId === undefined || request.tenantId === tenantId)
    );
  }

  async list(options: ListOptions = {}): Promise<PendingApproval[]> {
    checkListOptions("approvals.list", options);
    return await this.show((await this.pending(options.tenantId)).slice(0, options.limit));
  }

  /** Requests as an approver reads them. One whose arguments are gone is left out. */
  async show(requests: RequestRecord[]): Promise<PendingApproval[]> {
    const shown: (PendingApproval | undefined)[] = [];
    for (let i = 0; i < requests.length; i += READS_AT_ONCE) {
      shown.push(
        ...await Promise.all(requests.slice(i, i + READS_AT_ONCE).map((one) => this.#show(one))),
      );
    }
    return shown.filter((request) => request !== undefined);
  }

  async decide(ref: string, verdict: ApprovalVerdict): Promise<void> {
    checkOptions("approvals.decide", verdict, {
      by: "object!",
      approve: "boolean!",
      reason: "string",
    });
    const { approve, reason } = verdict;
    const by = freezeContext(verdict.by);
    const approver = by.actor.id;
    await this.#operations.perform("damper.approval", by, async () => {
      const request = await this.find(ref);
      const { tenantId, role, actorId, tool, callId, conversation } = request;
      if (by.tenantId !== tenantId || !by.actor.roles.includes(role)) {
        throw new AccessDeniedError(`Deciding a request needs the role "${role}" in its tenant.`);
      }
      if (approver === actorId) throw new AccessDeniedError("Nobody may decide their own request.");
      const address = requestAddress(ref);
      return {
        entry: {
          ...approve
            ? {}
            : { decision: "deny", outcome: "denied", error: "approval_denied", gate: "approval" },
          approvalRef: ref,
          approver,
          origin: callId,
          conversation: labelOf(conversation),
          args: { tool, requester: actorId },
          detail: reason,
        },
        change: {
          plan: (tx) => {
            const found = this.#require(tx.get(address), ref);
            if (found.status !== "pending") {
              throw new ApprovalDeniedError(`The request was already ${found.status}.`);
            }
            tx.set(address, { ...found, status: approve ? "approved" : "rejected", approver });
          },
          undo: (tx) =>
            tx.get(address)?.ref === ref &&
            tx.set(address, { ...request, status: "pending", approver: undefined }),
        },
      };
    });
  }

  async #show(request: RequestRecord): Promise<PendingApproval | undefined> {
    const { ref, tenantId, actorId, tool, reason, role, callId, conversation } = request;
    const held = await this.#ledger.records.read(heldAddress(ref));
    if (!held) return undefined;
    const plain = toPlain(fromExact(held.args)).json;
    const args = plain === undefined ? plain : credentialMasker.json(plain);
    return {
      ...{ ref, tenantId, actorId, tool, args, reason, role, callId, conversation },
      masked: canonical(args) !== canonical(plain),
      requestedAt: new Date(request.requestedAt).toISOString(),
      expiresAt: new Date(request.expiresAt).toISOString(),
    };
  }

  #require(stored: RequestRecord | undefined, ref: string): RequestRecord {
    const request = liveRequest(stored, this.#ledger.now(), ref);
    if (request) return request;
    throw new ApprovalDeniedError("There is no such request: it has expired, or is spent.");
  }

  async #dropIfExpired(request: RequestRecord): Promise<boolean> {
    if (liveRequest(request, this.#ledger.now())) return false;
    await this.#ledger.commit(undefined, { plan: (tx) => discard(tx, request.ref) });
    return true;
  }
}
