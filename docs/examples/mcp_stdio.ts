// An MCP server over stdio. Whoever starts the process is its one user.
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { govern } from "@damper/damper";
import { registerTools } from "@damper/damper/mcp";
import { shopTools } from "./shop.ts";

const gov = govern();
const tools = shopTools(gov);
const user = { actor: { id: "u-1", roles: [] }, tenantId: "acme", scopes: ["order:o-1"] };

serveStdio(() => {
  const server = new McpServer({ name: "shop", version: "1.0.0" });
  registerTools(server, gov, tools, { authenticate: () => user });
  return server;
});
