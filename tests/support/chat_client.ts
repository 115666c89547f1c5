// The AI SDK's own chat client, which `useChat` wraps, with its state in memory.
import {
  AbstractChat,
  type ChatState,
  DefaultChatTransport,
  isToolUIPart,
  type UIMessage,
} from "ai";

export class ChatClient extends AbstractChat<UIMessage> {
  constructor(transport: ConstructorParameters<typeof DefaultChatTransport>[0]) {
    const state: ChatState<UIMessage> = {
      status: "ready",
      error: undefined,
      messages: [],
      pushMessage: (message) => state.messages.push(message),
      popMessage: () => state.messages.pop(),
      replaceMessage: (index, message) => state.messages[index] = message,
      snapshot: (value) => structuredClone(value),
    };
    super({ state, transport: new DefaultChatTransport(transport) });
  }

  /** The last tool call, as the page would show it. */
  get lastCall() {
    return this.messages.flatMap(({ parts }) => parts).findLast(isToolUIPart)!;
  }

  /** Sends a message, or with no text the answers so far, and waits for the whole response. */
  async say(text?: string): Promise<void> {
    await this.sendMessage(text === undefined ? undefined : { text });
    if (this.error) throw this.error;
  }

  async answer(approved: boolean): Promise<void> {
    await this.addToolApprovalResponse({ id: this.lastCall.approval!.id, approved });
    await this.say();
  }
}
