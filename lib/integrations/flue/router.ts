import type { Agent } from "@flue/runtime";
import { resolveAgentIdentity } from "@flue/runtime/internal";
import type { Approvals } from "../../approvals/approvals.ts";
import { coreOf } from "../../core/core.ts";
import { AccessDeniedError, AuditUnavailableError, GovernanceConfigError } from "../../errors.ts";
import { attempt } from "../../identity/acts.ts";
import {
  checkConversation,
  conversationLabel,
  freezeContext,
  isSameActor,
  ownerOf,
  type TrustedContext,
} from "../../identity/context.ts";
import { isPublishRaw, type WirePolicy, withhold } from "../../redaction/wire.ts";
import { onReload } from "../../runtime/dev_server.ts";
import { type HonoContext, type HonoMiddleware, matchedPaths } from "../../runtime/hono.ts";
import { isRecord } from "../../values/json.ts";
import * as is from "../../values/options.ts";
import { answerApprovals, APPROVALS, matchApprovals } from "./approval_routes.ts";
import { refusal, type Route } from "./http.ts";
import { requireOwner } from "./ownership.ts";
import { filterBody, filterEvent } from "./wire_filter.ts";

/** Options of {@linkcode guardRouter}. */
export interface GuardRouterOptions {
  /** The agent function that `createAgentRouter` was given. */
  agent: Agent;
  /**
   * The name that you expect Flue to use for the agent. If Flue uses another name, every request
   * fails.
   */
  name?: string;
  /** Your application's login. If it returns no context, the request is answered with 401. */
  authenticate(
    request: Request,
  ): TrustedContext | undefined | null | Promise<TrustedContext | undefined | null>;
  /** What a browser sees of tool data, data parts and signals. `withhold` by default. */
  wire?: WirePolicy;
}

const FLUE_ROUTE = /^(.*)\/:id(\/abort|\/attachments\/:attachmentId)?$/;
const MESSAGE_KEYS = ["kind", "body", "attachments", "uid", "idempotencyKey"];
/** How often a live stream checks that its reader still owns the conversation. */
const RECHECK_MS = 1000;
/**
 * Matches the ids of files uploaded with a message. Any other attachment is part of a tool's
 * result.
 */
const UPLOAD = /^att_(?:direct|dispatch)_/;

/**
 * Creates Hono middleware that protects one `createAgentRouter`. It binds each conversation to the
 * user who starts it, lets clients send only chat messages, and filters the responses.
 *
 * @param gov What `govern()` returned.
 * @param options The agent, your login function, and what browsers may see.
 * @throws {GovernanceConfigError} If an option is invalid. The middleware also throws it on a
 * request, if it is mounted on a wider path than the agent's router.
 * @example
 * ```ts
 * import { createAgentRouter } from "@flue/runtime/routing";
 * import { assertEquals } from "@std/assert";
 * import { Hono } from "hono";
 * import { govern, type TrustedContext } from "@damper/damper";
 * import { guardRouter } from "@damper/damper/flue";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const Support = () => "Help the customer.";
 * const logins = new Map<string | null, TrustedContext>();
 * const authenticate = (request: Request) => logins.get(request.headers.get("authorization"));
 *
 * const app = new Hono();
 * app.use("/support/*", guardRouter(gov, { agent: Support, authenticate }));
 * app.route("/support", createAgentRouter(Support));
 *
 * const withoutLogin = await app.request("/support/c-1");
 * assertEquals(withoutLogin.status, 401);
 * ```
 */
export function guardRouter(gov: object, options: GuardRouterOptions): HonoMiddleware {
  const required = { agent: is.callback, authenticate: is.callback };
  is.parseOptions("guardRouter", is.fields({ name: is.id, wire: is.callback }, required), options);
  const { agent, authenticate, wire = withhold } = options;
  const core = coreOf(gov);
  // Register with the dev server, so that saving the agent's file counts as a hot reload.
  onReload(`guard ${agent.name}`, () => {});
  // Find the name as Flue's router does, because a bundler may have renamed the function.
  const name = resolveAgentIdentity(agent)!;

  return async (c, next) => {
    if ((options.name ?? name) !== name) {
      throw new GovernanceConfigError(
        `guardRouter: Flue routes this agent as "${name}". Leave "name" out.`,
      );
    }
    const request = c.req.raw;
    const found = await authenticate(request);
    if (!found) return refusal(401, "unauthorized", "Sign in to use this agent.");
    const caller = freezeContext(found);
    const route = matchRoute(c) ?? matchApprovals(request);
    if (!route) return refusal(404, "route_not_found", "There is no such conversation.");
    const conversation = checkConversation({ agent: name, id: route.id });
    const isMessage = request.method === "POST" && !route.suffix;
    try {
      const about = { conversation: conversationLabel(conversation) };
      const bind = await attempt(core.chains, "damper.router", caller, about, async () => {
        if (isMessage) await requireChatMessage(request);
        return await requireOwner(core, agent, conversation, caller, { renew: isMessage });
      });
      // Listing approval requests does not bind a new conversation.
      if (bind === "renew" || (bind && route.suffix !== APPROVALS)) {
        await core.identity.bindings!.bind(conversation, caller, bind === "renew");
      }
      const { containment } = core;
      const { body } = isMessage && containment
        ? await request.clone().json()
        : {} as { body?: unknown };
      if (typeof body === "string") {
        await containment!.conversations.vouch(conversation, ownerOf(caller), { texts: [body] });
      }
    } catch (error) {
      if (error instanceof AccessDeniedError) return refusal(403, "forbidden", error.message);
      if (!(error instanceof AuditUnavailableError)) throw error;
      return refusal(503, "runtime_unavailable", "Try again later.");
    }
    if (route.suffix === APPROVALS) {
      return await answerApprovals(
        (gov as { approvals: Approvals }).approvals,
        request,
        caller,
        conversation,
        route.ref,
      );
    }
    if (route.attachment !== undefined && !isPublishRaw(wire) && !UPLOAD.test(route.attachment)) {
      return refusal(404, "attachment_not_found", "There is no such attachment.");
    }
    await next();
    if (isMessage || route.suffix || !c.res?.ok || !c.res.body) return;
    const isStillOwner = async (): Promise<boolean> => {
      const owner = await core.identity.lookUp(conversation);
      return !!owner && isSameActor(owner, caller);
    };
    const { body, status, headers } = c.res;
    const isLive = headers.get("content-type")?.startsWith("text/event-stream");
    // A long poll can wait for half a minute, and the conversation may be unbound in that time.
    if (!isLive && new URL(request.url).searchParams.get("live") && !await isStillOwner()) {
      return replace(c, refusal(403, "forbidden", "The conversation belongs to another actor."));
    }
    const filtered = isLive
      ? filterEvents(body, wire, isStillOwner)
      : filterBody(await new Response(body).text(), wire);
    replace(c, new Response(filtered, { status, headers }));
  };
}

/**
 * Replaces the response. It is unset first, or Hono would copy the old headers to the new response.
 */
function replace(c: HonoContext, response: Response): void {
  response.headers.delete("content-length");
  c.res = undefined;
  c.res = response;
}

/** Reads the conversation's id exactly as Flue's route will, so that the two can never disagree. */
function matchRoute(
  c: HonoContext,
): Route | undefined {
  const own = c.req.routeIndex;
  const paths = matchedPaths(c);
  const path = paths[own].replace(/\/\*$/, "");
  const mounts = [path, path.replace(/\/:[^/]+$/, "")];
  const flue = paths.map((path, index) => index > own ? FLUE_ROUTE.exec(path) : null);
  const index = flue.findIndex((match) => match);
  if (index < 0) return undefined;
  if (flue.some((match) => match && !mounts.includes(match[1]))) {
    // On a wider path, the guard would check one agent's conversation and grant access to another
    // agent's.
    throw new GovernanceConfigError(
      `guardRouter must be on its own router's path: "${flue[index]![1]}/*".`,
    );
  }
  c.req.routeIndex = index;
  const { id, attachmentId: attachment } = c.req.param() as Record<string, string>;
  c.req.routeIndex = own;
  return id.trim() && id.length <= 512 ? { id, attachment, suffix: flue[index]![2] } : undefined;
}

/**
 * The model trusts signals and `initialData` to come from the server, so a client may send neither.
 */
async function requireChatMessage(request: Request): Promise<void> {
  const body = await request.clone().json().catch(() => undefined);
  const isChat = isRecord(body) && body.kind === "user" &&
    Object.keys(body).every((key) => MESSAGE_KEYS.includes(key));
  if (!isChat) throw new AccessDeniedError("A client may send only a user's message, as JSON.");
}

/** Filters a stream of server-sent events, and passes each event on as soon as it is complete. */
function filterEvents(
  body: ReadableStream<Uint8Array<ArrayBuffer>>,
  wire: WirePolicy,
  isAllowed: () => Promise<boolean>,
): ReadableStream<Uint8Array> {
  let rest = "";
  let checkedAt = performance.now();
  const events = new TransformStream<string, string>({
    async transform(text, controller) {
      if (performance.now() - checkedAt > RECHECK_MS) {
        if (!await isAllowed()) return controller.terminate();
        checkedAt = performance.now();
      }
      const whole = (rest + text).split("\n\n");
      rest = whole.pop()!;
      for (const event of whole) controller.enqueue(`${filterEvent(event, wire)}\n\n`);
    },
  });
  return body.pipeThrough(new TextDecoderStream()).pipeThrough(events).pipeThrough(
    new TextEncoderStream(),
  );
}
