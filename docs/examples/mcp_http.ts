// An MCP server over Streamable HTTP, for many users.
import { createMcpHandler, type McpHttpHandler, McpServer } from "@modelcontextprotocol/server";
import type { Governor, TrustedContext } from "@damper/damper";
import { registerTools } from "@damper/damper/mcp";
import { shopTools } from "./shop.ts";

/** Serve its `fetch`, as in `Deno.serve((request) => handler.fetch(request))`. */
export function createHandler(
  gov: Governor,
  findUser: (token: string) => Promise<TrustedContext | undefined>,
): McpHttpHandler {
  const tools = shopTools(gov);
  return createMcpHandler(() => {
    const server = new McpServer({ name: "shop", version: "1.0.0" });
    registerTools(server, gov, tools, {
      authenticate({ http }) {
        const token = http?.req?.headers.get("authorization")?.match(/^Bearer (.+)$/)?.[1];
        return token ? findUser(token) : undefined;
      },
    });
    return server;
  });
}
