/**
 * Governed tools for the Vercel AI SDK.
 *
 * @module
 */
export { type AiTools, type AiToolsOptions, toAiTools } from "./tools.ts";
export { findRequest, recordDeclines } from "./approvals.ts";
