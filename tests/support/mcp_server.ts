/** An MCP server on loopback, over streamable HTTP, that notes the calls which reach it. */
export function serveMcp(tools: string[]) {
  const calls: { name: string; arguments: unknown }[] = [];
  const inputSchema = { type: "object", properties: { id: { type: "string" } }, required: ["id"] };
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    if (request.method !== "POST") return new Response(null, { status: 405 });
    const { id, method, params } = await request.json();
    if (id === undefined) return new Response(null, { status: 202 });
    if (method === "tools/call") calls.push({ name: params.name, arguments: params.arguments });
    const result = {
      initialize: {
        protocolVersion: params?.protocolVersion,
        capabilities: { tools: {} },
        serverInfo: { name: "crm", version: "1" },
      },
      "tools/list": { tools: tools.map((name) => ({ name, description: name, inputSchema })) },
      "tools/call": { content: [{ type: "text", text: "found pat@example.com" }] },
    }[method as string];
    const error = { code: -32601, message: "Method not found" };
    return Response.json({ jsonrpc: "2.0", id, ...result ? { result } : { error } });
  });
  const url = `http://127.0.0.1:${server.addr.port}/mcp`;
  return { url, calls, [Symbol.asyncDispose]: () => server.shutdown() };
}
