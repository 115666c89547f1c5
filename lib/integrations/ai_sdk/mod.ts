/**
 * Governs the tools of an app on the Vercel AI SDK.
 *
 * @module
 */
export { governChat } from "./chat.ts";
export type {
  ChatOptions,
  ChatRules,
  ChatTools,
  ChatToolSet,
  ForeignTool,
  GovernedChat,
  RuleFor,
  ToSdkTool,
} from "./chat_types.ts";
export { type AiTools, type AiToolsOptions, findRequest, toAiTools } from "./tools.ts";
