// Tells containment about what reaches a Flue agent other than through a tool: the user's messages,
// attachments and signals.
import type { FlueObservation } from "@flue/runtime";
import { digest } from "../../containment/conversations.ts";
import type { Core } from "../../core/core.ts";
import type { Containment } from "../../core/gates/containment_gate.ts";
import { expose, type Intake, takeInMessages } from "../../core/intake.ts";
import { type Conversation, conversationLabel } from "../../identity/context.ts";

type Messages = Extract<FlueObservation, { type: "turn_request" }>["request"]["input"]["messages"];

/** How Flue shows a signal to the model. */
const SIGNAL = /^<(\S+) type="([^"]*)"[^>]*>\n([^]*)\n<\/\1>$/;
/**
 * The signal types that only Flue itself can send. They describe the agent, so they are trusted.
 */
const FLUE_SIGNALS =
  /^(?:resources|instructions|environment|stream_interrupted|stream_continued|submission_aborted|submission_interrupted|compaction|memory)$/;
const ATTACHMENTS = "\n\n<attachments>\n";

const unescape = (text: string): string =>
  text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");

function toParts(content: unknown): { type: string; text?: string }[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content as [];
}

/** Finds the user's new text, and the first untrusted input, in what the model is about to see. */
function classifyMessages(messages: Messages, notices: string[]): Intake {
  const found: Intake = { texts: [], hasResults: false };
  for (const [index, { role, content }] of messages.entries()) {
    // The texts before the model's last answer were handled in an earlier step.
    if (role === "assistant") found.texts = [];
    if (role === "toolResult") found.hasResults = true;
    if (role !== "user") continue;
    const [{ text = "" } = {}, ...more] = toParts(content);
    const [, tag, type, body] = SIGNAL.exec(text) ?? [];
    if (type === undefined) found.texts.push(text.split(ATTACHMENTS, 1)[0]);
    // Flue's summary replaces earlier tool results. Any signal could copy its tag and type, so only
    // the first message counts as the summary.
    else if (index === 0 && tag === "compaction" && type === "context_summary") {
      found.hasResults = true;
    } else if (!FLUE_SIGNALS.test(type) && !notices.includes(digest(unescape(body)))) {
      found.source ??= "a signal";
    }
    if (more.length || !text || text.includes(ATTACHMENTS)) found.source ??= "an attachment";
  }
  return found;
}

/** Keeps a conversation's containment state up to date with what its model is shown. */
export class Inputs {
  readonly #core: Core;
  readonly #containment: Containment;
  /** The pending writes, by conversation. */
  readonly #storing = new Map<string | undefined, Promise<void>>();
  /** The sessions whose current prompt came from code, as in a subagent or a harness tool. */
  readonly #prompted = new Set<string | undefined>();

  constructor(core: Core, containment: Containment) {
    this.#core = core;
    this.#containment = containment;
  }

  observe(event: FlueObservation, conversation: Conversation | undefined): void {
    const { conversationId } = event;
    // `agent_end` is too early, as Flue may then retry the prompt without reporting it again.
    if (event.type === "idle") this.#prompted.delete(conversationId);
    // Flue reports this event only for a prompt from code, and not for a delivered message.
    if (event.type === "message_end" && event.message.role === "user") {
      this.#prompted.add(conversationId);
    }
    if (!conversation) return;
    const core = this.#core;
    const principal = core.identity.ofConversation(conversation);
    if (event.type === "submission_queued" && core.identity.enclosingCall()?.isRunning) {
      const exposure = { source: "a message that a tool sent", hasToolMessages: true };
      this.#store(conversation, () => expose(core, principal, exposure));
    } else if (event.type === "turn_request" && event.purpose === "agent") {
      const { messages } = event.request.input;
      const isRoot = !event.taskId && !event.parentSession && event.session === "default";
      const mayVouch = isRoot && !this.#prompted.has(conversationId);
      this.#store(conversation, () =>
        takeInMessages(core, principal, (notices) => {
          const { texts, source, hasResults } = classifyMessages(messages, notices);
          return { texts: mayVouch ? texts : [], source, hasResults: isRoot && hasResults };
        }));
    }
  }

  /**
   * Waits for the conversation's pending writes. If one failed and containment is enforced, it
   * throws, which stops the turn.
   */
  async stored(conversation: Conversation | undefined): Promise<void> {
    const label = conversationLabel(conversation);
    const storing = this.#storing.get(label);
    try {
      await storing;
    } catch (error) {
      if (this.#storing.get(label) === storing) this.#storing.delete(label);
      if (this.#containment.mode === "enforce") throw error;
    }
  }

  #store(conversation: Conversation, work: () => Promise<void>): void {
    const label = conversationLabel(conversation);
    const storing = (this.#storing.get(label) ?? Promise.resolve()).then(work);
    this.#storing.set(label, storing);
    storing.then(
      () => this.#storing.get(label) === storing && this.#storing.delete(label),
      () => {},
    );
  }
}
