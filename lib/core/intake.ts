// For containment: what a model is shown other than through a governed tool.
import { type Exposure, fitText, type VouchedRecord } from "../containment/conversations.ts";
import { conversationLabel } from "../identity/context.ts";
import type { Principal } from "../identity/identity.ts";
import type { Core } from "./core.ts";

const UNKNOWN = { actor: { id: "unknown", roles: [] }, tenantId: "unknown" };

/** What an integration finds in a model's messages. */
export interface Intake {
  /** The user's own words. */
  texts: string[];
  /** The first thing that an outsider may have written. */
  source?: string;
  /** Whether a tool has answered before. That is untrusted, unless Damper was watching by then. */
  hasResults: boolean;
}

/** Notes, on the record, that a principal's conversation has taken in untrusted text. */
export async function expose(core: Core, principal: Principal, exposure: Exposure): Promise<void> {
  const { identity, operations, services: { containment } } = core;
  const conversation = principal.conversation!;
  const owner = principal.context ?? await identity.lookUp(conversation).catch(() => undefined);
  const fields = {
    conversation: conversationLabel(conversation),
    containment: "exposed" as const,
    args: { source: exposure.source },
  };
  const ledger = owner ? operations.chains.ofOrHome(owner) : operations.ledger;
  await ledger.commit(operations.entry("damper.input", owner ?? UNKNOWN, fields), {
    plan: (tx) => containment!.conversations.expose(tx, conversation, exposure),
    persist: true,
  });
}

/** Brings a principal's conversation up to date. `sort` is given the digests of Damper's own notices. */
export async function takeInMessages(
  core: Core,
  principal: Principal,
  sort: (notices: VouchedRecord["notices"]) => Intake,
): Promise<void> {
  const { conversations } = core.services.containment!;
  const conversation = principal.conversation!;
  const { exposure, vouched } = await conversations.read(conversation);
  const found = sort(vouched?.notices ?? []);
  const source = found.source ??
    (found.hasResults && !vouched?.isWatched ? "an earlier tool" : undefined);
  if (source && !exposure) await expose(core, principal, { source });
  const texts = exposure?.hasToolMessages ? [] : found.texts.map(fitText);
  if (!vouched?.isWatched || texts.some((text) => !vouched.texts.includes(text))) {
    await conversations.vouch(conversation, { texts, isWatched: true });
  }
}
