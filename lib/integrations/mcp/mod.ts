/**
 * Governed tools for a server of the official MCP SDK.
 *
 * @module
 */
export { type McpOptions, registerTools } from "./tools.ts";
