// A chat on the Vercel AI SDK, in which the user confirms a refund.
import { generateText, type LanguageModel, type ModelMessage, stepCountIs } from "ai";
import type { Governor, TrustedContext } from "@damper/damper";
import { findRequest, recordDeclines, toAiTools } from "@damper/damper/ai-sdk";
import { shopTools } from "./shop.ts";

/** Gives the way to take a chat one turn on. It adds to `messages`. */
export function createChat(gov: Governor, model: LanguageModel) {
  const governed = shopTools(gov);

  return async (context: TrustedContext, chatId: string, messages: ModelMessage[]) => {
    // With the user's id in its name, a conversation cannot be someone else's.
    const conversation = { agent: "support", id: `${context.actor.id}:${chatId}` };
    const tools = toAiTools(gov, governed, { context, conversation });
    await recordDeclines(tools, messages);
    for (let round = 0; round < 3; round++) {
      const result = await generateText({ model, messages, tools, stopWhen: stepCountIs(10) });
      messages.push(...result.responseMessages);

      const prompts = [];
      for (const part of result.content) {
        if (part.type !== "tool-approval-request") continue;
        const request = await findRequest(tools, part.toolCall);
        const question = request?.needsRequester ? request.reason ?? "Go ahead?" : undefined;
        prompts.push({ approvalId: part.approvalId, question });
      }
      if (!prompts.length || prompts.some(({ question }) => question)) {
        return { text: result.text, prompts };
      }
      // These wait for approvers. The answer approves nothing: it lets the model say that they wait.
      messages.push(answer(prompts.map(({ approvalId }) => approvalId), true));
    }
    return { text: "", prompts: [] };
  };
}

/** The message that carries an answer. It must be the last one of its turn. */
export function answer(approvalIds: string[], approved: boolean): ModelMessage {
  const type = "tool-approval-response";
  return {
    role: "tool",
    content: approvalIds.map((approvalId) => ({ type, approvalId, approved })),
  };
}
