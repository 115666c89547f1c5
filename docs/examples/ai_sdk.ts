// The route behind a `useChat` page. The user confirms a small refund, and a manager approves a large one.
import {
  convertToModelMessages,
  jsonSchema,
  type LanguageModel,
  stepCountIs,
  streamText,
  tool,
  type UIMessage,
} from "ai";
import type { Governor, TrustedContext } from "@damper/damper";
import { governChat } from "@damper/damper/ai-sdk";

// An ordinary AI SDK tool, which knows nothing of Damper.
const refund = tool({
  description: "Refund an order.",
  inputSchema: jsonSchema<{ orderId: string; dollars: number }>({
    type: "object",
    properties: { orderId: { type: "string" }, dollars: { type: "number" } },
    required: ["orderId", "dollars"],
  }),
  execute: ({ dollars }) => ({ refunded: dollars }),
});

/** Makes the route's handler. `context` comes from your login, and never from the request's body. */
export function createRoute(gov: Governor, model: LanguageModel) {
  return async (request: Request, context: TrustedContext): Promise<Response> => {
    const { id, messages }: { id: string; messages: UIMessage[] } = await request.json();
    const result = streamText({
      model,
      stopWhen: stepCountIs(10),
      ...await governChat(gov, {
        tools: { refund },
        messages: await convertToModelMessages(messages),
        context,
        // With the user's id in its name, a conversation cannot be someone else's.
        conversation: { agent: "support", id: `${context.actor.id}:${id}` },
        rules: {
          refund: {
            scope: (a) => `order:${a.orderId}`,
            approval: (a) =>
              a.dollars <= 100
                ? { reason: `Refund $${a.dollars}?`, from: "requester" }
                : "Over $100.",
            idempotency: { key: (a) => a.orderId },
          },
        },
      }),
    });
    return result.toUIMessageStreamResponse();
  };
}
