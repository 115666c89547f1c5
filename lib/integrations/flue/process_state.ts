// State that all governors in a process share, because Flue shows every call to each governor.
import type { Conversation } from "../../identity/context.ts";
import { callStack } from "../../runtime/call_stack.ts";
import { processWide } from "../../runtime/process_wide.ts";

/** What other governors can ask about one governor's instrumentation. */
export interface Installed {
  /** Whether a hot reload has replaced this instrumentation or its governor. */
  isStale(): boolean;
  /** Whether its governor has an identity for the conversation. */
  knows(conversation: Conversation | undefined): Promise<boolean>;
}

interface ProcessState {
  /** The instrumentations, oldest first. */
  installed: Installed[];
  /** The tool registries of the governors that are open. */
  definers: Set<{ defines(name: string): boolean }>;
  /** Flue has read one of the governed tools. */
  isFlueInUse: boolean;
}

export const shared: ProcessState = processWide("flue", () => ({
  installed: [],
  definers: new Set(),
  isFlueInUse: false,
}));

/** Marks the arguments that a governed tool's schema has parsed. A model cannot forge a symbol. */
export const GOVERNED: symbol = Symbol.for("damper.governed");

/** The function in Flue's agent loop that calls a tool. A bundler may add a suffix to its name. */
const TOOL_FRAME = /^executePreparedToolCall/;

/** Whether the current code may be running in an agent's turn that no instrumentation has seen. */
export function mayBeInUnseenTurn(): boolean {
  if (shared.installed.length) return false;
  return shared.isFlueInUse ||
    callStack().some((frame) => TOOL_FRAME.test(frame.getFunctionName() ?? ""));
}
