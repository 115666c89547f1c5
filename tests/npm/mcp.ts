export { Client, StreamableHTTPClientTransport } from "npm:@modelcontextprotocol/client@2.6.0";
export { StdioClientTransport } from "npm:@modelcontextprotocol/client@2.6.0/stdio";
