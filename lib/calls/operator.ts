import type { AuditInput } from "../audit/entry.ts";
import { isGovernanceDenial } from "../errors.ts";
import {
  type Conversation,
  labelOf,
  refuseUndefinedTenant,
  type TrustedContext,
} from "../policy/context.ts";
import { logText } from "../redaction/log_view.ts";
import type { Redactor } from "../redaction/redactors.ts";
import { checkOptions } from "../values/options.ts";
import type { Change, Ledger } from "./ledger.ts";

/** Which records to list. */
export interface ListOptions {
  /** Only this tenant's. Left out, every tenant's. */
  tenantId?: string;
  /** At most this many. */
  limit?: number;
}

/** Checks a filter. */
export function checkListOptions(what: string, options: ListOptions): void {
  checkOptions(what, options, { tenantId: "id", limit: "amount" });
  refuseUndefinedTenant(what, options);
}

/** What a person's act stores: its entry's own fields, and its change. */
export interface Act {
  entry: Partial<AuditInput>;
  change?: Change;
}

/** Records what people do to the state, such as deciding and settling, and what they are refused. */
export class Operations {
  readonly #ledger: Ledger;
  readonly #redaction: Redactor;

  constructor(ledger: Ledger, redaction: Redactor) {
    this.#ledger = ledger;
    this.#redaction = redaction;
  }

  /** Commits what `prepare` returns, under the name of `by`. */
  perform(tool: string, by: TrustedContext, prepare: () => Promise<Act>): Promise<void> {
    return this.attempt(tool, by, undefined, async () => {
      const { entry, change } = await prepare();
      await this.#ledger.commit(this.#entry(tool, by, entry), change);
    });
  }

  /** Runs `work`. If it is refused, that is recorded before it is thrown. */
  async attempt(
    tool: string,
    by: TrustedContext,
    conversation: Conversation | undefined,
    work: () => Promise<void>,
  ): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (!isGovernanceDenial(error)) throw error;
      const refusal = { decision: "deny", outcome: "denied", error: error.code } as const;
      await this.record(tool, by, {
        ...refusal,
        conversation: labelOf(conversation),
        detail: error.message,
      });
      throw error;
    }
  }

  /** Records an act that changes no state. */
  async record(tool: string, by: TrustedContext, entry: Partial<AuditInput>): Promise<void> {
    await this.#ledger.commit(this.#entry(tool, by, entry));
  }

  #entry(tool: string, by: TrustedContext, entry: Partial<AuditInput>): AuditInput {
    return {
      ts: this.#ledger.timestamp(),
      actorId: by.actor.id,
      tenantId: by.tenantId,
      requestId: by.requestId,
      tool,
      callId: crypto.randomUUID(),
      decision: "allow",
      outcome: "success",
      requestedScopes: [],
      ...entry,
      detail: entry.detail ? logText(entry.detail, this.#redaction) : undefined,
    };
  }
}
