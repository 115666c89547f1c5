// MCP's form of a tool's result, for `registerTools` and for the proxy.
import { isRecord } from "../../values/json.ts";

/** A result of `tools/call`. */
export type ToolResult = {
  content: { type: string; text?: string }[];
  structuredContent?: unknown;
  isError?: boolean;
};

const FIELDS = ["content", "structuredContent", "isError", "_meta"];
/** Each type of content, and the field that it requires. */
const CONTENT = new Map([
  ["text", "text"],
  ["image", "data"],
  ["audio", "data"],
  ["resource", "resource"],
  ["resource_link", "uri"],
]);

/** Whether a handler returned an MCP result, as opposed to data that has a `content` field. */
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

/** Wraps a result that has `isError`, so that the pipeline records the call as failed. */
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
