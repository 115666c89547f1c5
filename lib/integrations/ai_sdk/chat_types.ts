// The types of `governChat`, which keep each tool's input and output.
import type {
  InferToolInput,
  InferToolOutput,
  ModelMessage,
  Tool,
  ToolApprovalConfiguration,
  ToolCallRepairFunction,
  ToolSet,
} from "ai";
import type { Rule } from "../../core/tools/rules.ts";
import type { GovernedTool, ResultOf } from "../../core/tools/spec.ts";
import type { Conversation, TrustedContext } from "../../identity/context.ts";

/**
 * A tool as another copy of the SDK types it. An MCP client often brings its own copy, and TypeScript
 * tells their schemas apart although they work alike.
 */
export interface ForeignTool<Input = never, Returned = unknown> {
  /** The schema of its input. */
  inputSchema: object;
  /** Its handler, unless the client runs it. */
  execute?: (input: Input, options: never) => Returned;
}

/** The tools that `governChat` takes, by name: the SDK's, an MCP client's, and those of `gov.tool`. */
export type ChatTools = Record<string, ToolSet[string] | ForeignTool | GovernedTool>;

/** Any of those tools, as the installed SDK types it. */
export type ToSdkTool<T> = [T] extends [ToolSet[string]] ? T
  : [T] extends [GovernedTool<infer Input, infer Output>] ? Tool<Input, Output>
  : [T] extends [ForeignTool<infer Input, infer Returned>]
    ? Tool<Input, ResultOf<Awaited<Returned>>>
  : Tool;

/** The same tools, as the SDK takes them. */
export type ChatToolSet<Tools extends ChatTools> = {
  [Name in keyof Tools]: Extract<ToSdkTool<Tools[Name]>, ToolSet[string]>;
};

/** The rule of one tool. An MCP server's tool has no input type, but its input is always an object. */
export type RuleFor<T extends Tool> = Rule<
  unknown extends InferToolInput<T> ? Record<string, unknown> : InferToolInput<T>,
  InferToolOutput<T>
>;

/** A rule for each of `Names`, which are tools' names or patterns with `*`. */
export type ChatRules<Tools extends ChatTools, Names extends string = keyof Tools & string> = {
  readonly [Name in Names]?: Name extends `${string}*${string}` ? Rule | "deny"
    : Name extends keyof Tools ? [Tools[Name]] extends [GovernedTool] ? never
      : RuleFor<Extract<ToSdkTool<Tools[Name]>, Tool>> | "deny"
    : never;
};

/** Options of `governChat`. */
export interface ChatOptions<Tools extends ChatTools, Names extends string = keyof Tools & string> {
  /** The app's tools, unchanged. */
  tools: Tools;
  /** This request's messages. The text of a user message must be the user's own words. */
  messages: readonly ModelMessage[];
  /** Who is calling. Left out, it is the conversation's binding, or the governor's `context`. */
  context?: TrustedContext;
  /** Identifies the chat. Your app must check that the chat belongs to this caller. */
  conversation: Conversation;
  /**
   * The gates of the tools that `gov.tool` did not define, by name or by a pattern with `*`. An
   * exact name wins over a pattern, and a longer pattern wins over a shorter one. A denied tool is
   * not offered to the model.
   */
  rules?: ChatRules<Tools, Names>;
  /**
   * For a tool with no rule: run it after recording an intent, or do not offer it.
   * @default {"record"}
   */
  otherwise?: "record" | "deny";
  /**
   * The app's own approval check. It can deny a call or ask the user, but cannot override a gate.
   */
  toolApproval?: NoInfer<ToolApprovalConfiguration<ChatToolSet<Tools>, Record<string, unknown>>>;
  /**
   * The app's own repair of a call that the SDK rejects. It runs after Damper has recorded that
   * call.
   */
  repairToolCall?: NoInfer<ToolCallRepairFunction<ChatToolSet<Tools>>>;
}

/** What to spread into `streamText` or `generateText`. */
export interface GovernedChat<Tools extends ChatTools> {
  /** The tools that the model is offered. */
  tools: ChatToolSet<Tools>;
  /** The messages, with what the model must know about earlier calls. */
  messages: ModelMessage[];
  /** Asks the user to confirm the calls that need it. */
  toolApproval: ToolApprovalConfiguration<ChatToolSet<Tools>, Record<string, unknown>>;
  /**
   * Records the calls that the SDK rejects, such as calls with invalid input or to unknown tools.
   */
  repairToolCall: ToolCallRepairFunction<ChatToolSet<Tools>>;
}
