import { Buffer } from "node:buffer";
import { AccessDeniedError, GovernanceConfigError, IdempotencyConflictError } from "../errors.ts";
import { type Address, addressAt, addressOf, partsOf } from "../kv/address.ts";
import { freezeContext, type TrustedContext } from "../policy/context.ts";
import { checkOptions } from "../values/options.ts";
import { claimAddresses, doneClaim, isHeld, labelOf, type OpenClaim } from "./claim.ts";
import type { Ledger } from "./ledger.ts";
import { checkListOptions, type ListOptions, type Operations } from "./operator.ts";

/** An idempotency key whose side effect may or may not have happened. */
export interface HeldClaim {
  /** Names this one attempt, for `settle`. */
  id: string;
  /** The tenant. */
  tenantId: string;
  /** The tool. */
  tool: string;
  /** The key, cut after 500 characters. */
  key: string;
  /** Who called. */
  actorId: string;
  /** The call's id in the log. */
  callId: string;
  /** The role that may settle it. */
  role: string;
  /** When the call started, in ISO 8601. */
  startedAt: string;
  /** Whether the handler threw, or never came back. */
  cause: "error" | "stale";
}

/** An operator's finding on a held claim. */
export interface Settlement {
  /** The operator: of the claim's tenant, and with the approver's role. */
  by: TrustedContext;
  /** Whether the effect happened. If not, the key is free again. */
  done: boolean;
  /** How they know. */
  reason?: string;
}

/** The keys that are held until a person finds out what happened. */
export interface Claims {
  /** The held keys, oldest first. */
  list(options?: ListOptions): Promise<HeldClaim[]>;
  /** Settles one, on the record. A claim that may still be running cannot be settled. */
  settle(id: string, settlement: Settlement): Promise<void>;
}

/** Builds `gov.claims`. */
export function createClaims(ledger: Ledger, operations: Operations): Claims {
  async function list(options: ListOptions = {}): Promise<HeldClaim[]> {
    checkListOptions("claims.list", options);
    const held: HeldClaim[] = [];
    const prefix = addressOf<OpenClaim>("open", ...options.tenantId ? [options.tenantId] : []);
    for await (const [address, claim] of ledger.records.scan(prefix)) {
      if (!isHeld(claim, ledger.now())) continue;
      const { actorId, callId, role } = claim;
      held.push({
        id: Buffer.from(JSON.stringify([callId, ...partsOf(address)])).toString("base64url"),
        ...labelOf(address, claim),
        actorId,
        callId,
        role,
        startedAt: new Date(claim.startedAt).toISOString(),
        cause: claim.state === "held" ? "error" : "stale",
      });
    }
    return held.sort((a, b) => a.startedAt.localeCompare(b.startedAt)).slice(0, options.limit);
  }

  async function settle(id: string, settlement: Settlement): Promise<void> {
    checkOptions("claims.settle", settlement, {
      by: "object!",
      done: "boolean!",
      reason: "string",
    });
    const { done, reason } = settlement;
    const by = freezeContext(settlement.by);
    const [callId, address] = parseId(id);
    const at = claimAddresses(address);
    const held = (claim: OpenClaim | undefined): OpenClaim => {
      if (claim?.callId === callId && isHeld(claim, ledger.now())) return claim;
      throw new IdempotencyConflictError(
        "That claim is not held: it is settled, or still running.",
      );
    };
    await operations.perform("damper.claim", by, async () => {
      const isOwnTenant = partsOf(address)[0] === partsOf(addressOf("open", by.tenantId))[0];
      if (!isOwnTenant) throw new AccessDeniedError("The claim is another tenant's.");
      const claim = held(await ledger.records.read(address));
      if (!by.actor.roles.includes(claim.role)) {
        throw new AccessDeniedError(`Settling this claim needs the role "${claim.role}".`);
      }
      const settled = done ? doneClaim(claim, ledger.now(), false) : undefined;
      const { tool, key } = labelOf(address, claim);
      return {
        entry: { idempotencyKey: key, origin: callId, args: { tool, done }, detail: reason },
        change: {
          plan(tx) {
            held(tx.get(address));
            tx.delete(at.open);
            if (settled) tx.set(at.done, settled);
          },
          undo(tx) {
            // Unless the key has been taken again, or the handler has come back.
            if (tx.get(at.open) || tx.get(at.done)?.resultUntil) return;
            tx.delete(at.done);
            tx.set(at.open, claim);
          },
        },
      };
    });
  }

  return { list, settle };
}

function parseId(id: string): [callId: string, address: Address<OpenClaim>] {
  try {
    const parts = JSON.parse(Buffer.from(id, "base64url").toString());
    const isPart = (part: unknown): boolean => typeof part === "string" && part.length <= 128;
    if (parts.length === 4 && parts.every(isPart)) {
      return [parts[0], addressAt(["open", ...parts.slice(1)])];
    }
  } catch {
    // The error below says more than a parser's would.
  }
  throw new GovernanceConfigError("That is not the id of a claim. Take one from claims.list().");
}
