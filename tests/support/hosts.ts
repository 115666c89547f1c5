// One way to drive each framework, so that the same cases can run through all of them.
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { init } from "@flue/runtime";
import { generateText, type ModelMessage, stepCountIs, streamText } from "ai";
import type { GovernedTool, Governor, TrustedContext } from "../../mod.ts";
import { governChat, toAiTools } from "../../lib/integrations/ai_sdk/mod.ts";
import { type McpOptions, registerTools } from "../../lib/integrations/mcp/mod.ts";
import { MockLanguageModelV4, simulateReadableStream } from "../npm/ai.ts";
import { Client, StreamableHTTPClientTransport } from "../npm/mcp.ts";
import { agentWith, chat, script, startFlue } from "./flue.ts";

export interface Host extends AsyncDisposable {
  /** Has the model make one call, and gives what it is told. A call that waits gives `WAITS`. */
  call(tool: string, args: object, signal?: AbortSignal): Promise<string>;
  /** Has the user answer the call that waits, in the framework's own way, and lets it go on. */
  confirm(): Promise<string>;
}

export type StartHost = (
  gov: Governor,
  tools: GovernedTool[],
  user: TrustedContext | undefined,
) => Promise<Host>;

export const WAITS = "(waits)";
const orWaits = (text = "") => text.includes("approval_pending") ? WAITS : text;

const flue: StartHost = async (gov, tools, user) => {
  const agent = agentWith(...tools);
  const running = await startFlue(gov, [agent]);
  if (user) await gov.bind(chat("c-1"), user);
  let last: [string, object];
  async function call(tool: string, args: object, signal?: AbortSignal) {
    last = [tool, args];
    // A call that waits ends the turn, so the model is shown nothing.
    if (!signal) return orWaits((await running.turn("c-1", [last])).at(-1) ?? WAITS);
    const handle = init(agent, { id: "c-1" });
    signal.addEventListener("abort", () => handle.abort());
    await handle.read(await handle.dispatch(script(last))).catch(() => {});
    return "";
  }
  return {
    call,
    async confirm() {
      const [{ ref }] = await gov.approvals.list();
      await gov.approvals.decide(ref, { by: user!, approve: true });
      return await call(...last);
    },
    [Symbol.asyncDispose]: running[Symbol.asyncDispose],
  };
};

const usage = { inputTokens: {}, outputTokens: {} };

/** A model that makes the calls which are put in `next`, and otherwise says "Done." */
export function scriptedModel() {
  const next: [tool: string, args: object, id?: string][] = [];
  const told: string[] = [];
  // deno-lint-ignore no-explicit-any
  function respond({ prompt }: any) {
    for (const { output } of prompt.at(-1).role === "tool" ? prompt.at(-1).content : []) {
      const { value = output.reason ?? output.type } = output ?? {};
      told.push(typeof value === "string" ? value.replace(/^Error: /, "") : JSON.stringify(value));
    }
    const calls = next.splice(0).map(([toolName, args, toolCallId = crypto.randomUUID()]) => (
      { type: "tool-call", toolCallId, toolName, input: JSON.stringify(args) }
    ));
    const finishReason = { unified: calls.length ? "tool-calls" : "stop" };
    return { calls, end: { usage, finishReason, warnings: [] } };
  }
  const model = new MockLanguageModelV4({
    doGenerate(options) {
      const { calls, end } = respond(options);
      const content = calls.length ? calls : [{ type: "text", text: "Done." }];
      return Promise.resolve({ content, ...end } as never);
    },
    doStream(options) {
      const { calls, end } = respond(options);
      const chunks = [...calls, { type: "finish", ...end }];
      return Promise.resolve({ stream: simulateReadableStream({ chunks }) } as never);
    },
  });
  return { model, next, told };
}

/** A chat on the AI SDK, through `toAiTools` or else `governChat`. Each turn starts anew, as a server would. */
export function aiChat(
  gov: Governor,
  governed: GovernedTool[],
  user: TrustedContext | undefined,
  { streams = false, isChat = false, ...more }: Record<string, unknown> = {},
) {
  const scripted = scriptedModel();
  const messages: ModelMessage[] = [];
  const caller = { ...user && { context: user }, conversation: chat("c-1") };
  const toolSet = () => toAiTools(gov, governed, caller);
  const byName = Object.fromEntries(governed.map((tool) => [tool.name, tool]));
  async function turn(history = messages, abortSignal?: AbortSignal) {
    const governs = isChat
      ? await governChat(gov, { tools: byName, messages: history, ...caller })
      : { tools: toolSet(), messages: [...history] };
    const { model, told } = scripted;
    const from = told.length;
    const options = { model, ...governs, abortSignal, stopWhen: stepCountIs(5) };
    const result = streams
      ? streamText({ ...options, ...more, onError() {} })
      : await generateText({ ...options, ...more });
    history.push(...await result.responseMessages);
    const waits = (await result.content).some((part) =>
      part.type === "tool-approval-request" && !part.isAutomatic
    );
    return waits ? WAITS : orWaits(told.slice(from).join("\n"));
  }
  /** The history with the user's answer to its last prompt. */
  function answered(approved: boolean): ModelMessage[] {
    const { approvalId } = messages.flatMap(({ content }) => content as { approvalId?: string }[])
      .findLast((part) => part.approvalId)!;
    const content = [{ type: "tool-approval-response", approvalId, approved }] as never;
    return [...messages, { role: "tool", content }];
  }
  return {
    ...scripted,
    messages,
    toolSet,
    turn,
    answered,
    call(tool: string, args: object, signal?: AbortSignal, words = "Go on.") {
      messages.push({ role: "user", content: words });
      scripted.next.push([tool, args]);
      return turn(messages, signal).catch((error) => signal?.aborted ? "" : Promise.reject(error));
    },
    confirm: () => (messages.push(answered(true).at(-1)!), turn()),
    [Symbol.asyncDispose]: () => Promise.resolve(),
  };
}

// deno-lint-ignore no-explicit-any
type Elicit = (params: any) => object | Promise<object>;

export function mcpClient(elicit?: Elicit, isModern = true) {
  const client = new Client({ name: "test", version: "1" }, {
    capabilities: elicit ? { elicitation: { form: {} } } : {},
    ...isModern && { versionNegotiation: { mode: "auto" } },
  });
  if (elicit) {
    client.setRequestHandler("elicitation/create", ({ params }) => elicit(params) as never);
  }
  return client;
}

/** Serves `fetch` on loopback, and connects a real client to it. */
export async function connectHttp(
  fetch: (request: Request) => Promise<Response>,
  client: Client,
  headers = {},
) {
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, (r) => fetch(r));
  const url = new URL(`http://127.0.0.1:${server.addr.port}/mcp`);
  await client.connect(new StreamableHTTPClientTransport(url, { requestInit: { headers } }));
  return {
    client,
    url,
    async [Symbol.asyncDispose]() {
      await client.close();
      await server.shutdown();
    },
  };
}

export function mcpHandler(gov: Governor, tools: GovernedTool[], options: McpOptions) {
  return createMcpHandler(() => {
    const server = new McpServer({ name: "shop", version: "1" });
    registerTools(server, gov, tools, options);
    return server;
  });
}

// deno-lint-ignore no-explicit-any
export const textOf = (result: any): string => result.content[0].text;

const mcp: StartHost = async (gov, tools, user) => {
  let onAsk: () => void, reply: PromiseWithResolvers<object> | undefined, answer: Promise<string>;
  const client = mcpClient(() => (onAsk(), (reply = Promise.withResolvers()).promise));
  const { fetch } = mcpHandler(gov, tools, { authenticate: () => user });
  const connection = await connectHttp(fetch, client);
  return {
    call(name, args, signal) {
      answer = client.callTool({ name, arguments: args as never }, { signal })
        .then((result) => orWaits(textOf(result)), () => "");
      return Promise.race([answer, new Promise<string>((resolve) => onAsk = () => resolve(WAITS))]);
    },
    confirm: () => (reply!.resolve({ action: "accept", content: { confirm: true } }), answer),
    [Symbol.asyncDispose]: connection[Symbol.asyncDispose],
  };
};

export const HOSTS: Record<string, StartHost> = {
  Flue: flue,
  generateText: (...args) => Promise.resolve(aiChat(...args)),
  streamText: (...args) => Promise.resolve(aiChat(...args, { streams: true })),
  governChat: (...args) => Promise.resolve(aiChat(...args, { streams: true, isChat: true })),
  MCP: mcp,
};
