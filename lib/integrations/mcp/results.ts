// MCP's form of a tool's result, for `registerTools` and for the proxy.
import { isRecord } from "../../values/json.ts";

/** A result of `tools/call`. */
export type ToolResult = {
  content: { type: string; text?: string }[];
  structuredContent?: unknown;
  isError?: boolean;
};

const FIELDS = ["content", "structuredContent", "isError", "_meta"];
/** Each kind of content, and the field that it cannot be without. */
const CONTENT = new Map([
  ["text", "text"],
  ["image", "data"],
  ["audio", "data"],
  ["resource", "resource"],
  ["resource_link", "uri"],
]);

/** Whether a handler's value is an MCP result already, and not data that has a field `content`. */
export function isToolResult(value: unknown): value is ToolResult {
  return isRecord(value) && Array.isArray(value.content) &&
    Object.keys(value).every((key) => FIELDS.includes(key)) &&
    value.content.every((part) => CONTENT.has(part?.type) && CONTENT.get(part.type)! in part);
}

/** The text parts of a result. */
export function textOf(result: unknown): string {
  return [Object(result).content].flat().filter((part) => part?.type === "text")
    .map((part) => part.text).join("\n");
}

/** A result with `isError`, as the error that makes the pipeline record a failure. */
export class ToolError extends Error {
  override readonly name = "ToolError";
  readonly result: ToolResult;

  constructor(result: ToolResult) {
    super(textOf(result) || "The tool reported an error.");
    this.result = result;
  }
}

/** A result that tells the model of a failure. */
export function errorResult(text: string): ToolResult {
  return { content: [{ type: "text", text }], isError: true };
}
