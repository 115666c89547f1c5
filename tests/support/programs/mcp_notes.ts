// A server of the official SDK, for clients of both protocols. Its tool asks the user for a title.
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

serveStdio(() => {
  const server = new McpServer({ name: "notes", version: "1" }, { instructions: "Take notes." });
  let count = 0;
  server.registerTool("add_note", { description: Deno.args[0] ?? "Add a note." }, ({ mcpReq }) => {
    const title = Object(mcpReq.inputResponses?.title).content?.title;
    if (title) return { content: [{ type: "text", text: `${++count}. ${title}` }] };
    const requestedSchema = { type: "object", properties: { title: { type: "string" } } } as const;
    const params = { message: "Which title?", requestedSchema };
    return {
      resultType: "input_required",
      inputRequests: { title: { method: "elicitation/create", params } },
    };
  });
  return server;
});
