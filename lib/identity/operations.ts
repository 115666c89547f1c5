import { Chains } from "../audit/chains.ts";
import type { AuditInput } from "../audit/entry.ts";
import type { Ledger } from "../audit/ledger.ts";
import { AccessDeniedError, type GovernanceError, isGovernanceDenial } from "../errors.ts";
import { logText } from "../redaction/log_view.ts";
import type { Redactor } from "../redaction/redactors.ts";
import type { Plan } from "../store/transaction.ts";
import { EVERY_TENANT, type TrustedContext } from "./context.ts";

/** Throws unless `by` has the role that erasing, pruning, clearing and switching off need, in `tenantId`. */
export function requireAdmin(by: TrustedContext, tenantId: string = by.tenantId): void {
  if (!by.actor.roles.includes("admin")) {
    throw new AccessDeniedError('This needs the role "admin".');
  }
  if (by.tenantId !== EVERY_TENANT && by.tenantId !== tenantId) {
    throw new AccessDeniedError(
      `An admin acts only in their own tenant, unless that is "${EVERY_TENANT}".`,
    );
  }
}

/** Records what people do to the state, such as deciding and settling, and what they are refused. */
export class Operations {
  /** The default chain. */
  readonly ledger: Ledger;
  readonly chains: Chains<TrustedContext>;
  readonly #redaction: Redactor;

  constructor(
    ledger: Ledger,
    redaction: Redactor,
    chooseChain?: (context: TrustedContext) => string,
  ) {
    this.chains = new Chains(ledger, chooseChain);
    this.ledger = ledger;
    this.#redaction = redaction;
  }

  /** Runs `work`. If it throws a refusal, that is first recorded under the name of `by`. */
  async attempt<T>(
    tool: string,
    by: TrustedContext,
    about: Partial<AuditInput>,
    work: () => Promise<T>,
  ): Promise<T> {
    try {
      return await work();
    } catch (error) {
      if (!isGovernanceDenial(error)) throw error;
      const refusal = {
        decision: "deny",
        outcome: "denied",
        error: error.code,
        detail: error.message,
      } as const;
      await this.commit(tool, by, { ...about, ...refusal });
      throw error;
    }
  }

  /** Stores an act's entry, on the chain of `by`, with its change. If the plan declines, its error is thrown. */
  async commit(
    tool: string,
    by: TrustedContext,
    fields: Partial<AuditInput>,
    plan?: Plan<GovernanceError>,
  ): Promise<void> {
    const ledger = await this.chains.find(by);
    const veto = await ledger.commit(this.entry(tool, by, fields), { plan });
    if (veto) throw veto;
  }

  /** What the log may hold of a person's words. */
  logged(text: string): string {
    return logText(text, this.#redaction);
  }

  /** The entry of an act by `by`. */
  entry(tool: string, by: TrustedContext, fields: Partial<AuditInput>): AuditInput {
    return {
      ts: this.ledger.timestamp(),
      actorId: by.actor.id,
      tenantId: by.tenantId,
      requestId: by.requestId,
      tool,
      callId: crypto.randomUUID(),
      decision: "allow",
      outcome: "success",
      requestedScopes: [],
      ...fields,
      detail: fields.detail ? this.logged(fields.detail) : undefined,
    };
  }
}
