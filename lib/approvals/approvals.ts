import * as v from "valibot";
import { GovernanceConfigError } from "../errors.ts";
import { freezeContext } from "../identity/context.ts";
import { withoutCaller } from "../runtime/caller_context.ts";
import { onReload } from "../runtime/dev_server.ts";
import { deadline, every, printFailure } from "../runtime/time.ts";
import type { Json } from "../values/json.ts";
import * as is from "../values/options.ts";
import {
  type ApprovalAct,
  type ApprovalCancellation,
  type ApprovalVerdict,
  cancel,
  type CheckEdit,
  decide,
  reveal,
} from "./inbox.ts";
import type { OnNotice } from "./notices.ts";
import { mayNotAnswer } from "./request.ts";
import type { Requests } from "./requests.ts";
import { type ApprovalPage, type ApprovalQuery, findSummaries, SEARCH_CURSOR } from "./search.ts";
import { RequestIndex } from "./search_index.ts";
import {
  type ApprovalFilter,
  type ApprovalHistory,
  type ApprovalRequest,
  findRows,
  type Row,
  show,
  showDamaged,
  showHistory,
} from "./view.ts";
import {
  type OnRequest,
  ROUND,
  type Runner,
  startAnnouncements,
  startNotices,
  startRuns,
  startTimers,
} from "./watcher.ts";

/** How often to look for work that other processes have left. */
export interface PollOptions {
  /**
   * The time between two polls.
   *
   * @default {1000}
   */
  everyMs?: number;
}

/** The built-in inbox of approval requests, as `gov.approvals`. */
export interface Approvals {
  /**
   * Lists the requests that wait for a decision, oldest first.
   *
   * @param filter Which requests to list. By default, those of every tenant.
   * @throws {GovernanceConfigError} If the requests need another HMAC key.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   approval: true,
   *   execute: () => "Refunded.",
   * });
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }), ApprovalPendingError);
   *
   * const [request] = await gov.approvals.list({ tenantId: "acme" });
   * assertEquals(request.args, { orderId: "o-1" });
   * ```
   */
  list(filter?: ApprovalFilter): Promise<ApprovalRequest[]>;
  /**
   * Counts the requests that {@linkcode list} would return. It reads only an index.
   *
   * @param filter Which requests to count.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   approval: true,
   *   execute: () => "Refunded.",
   * });
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }), ApprovalPendingError);
   *
   * assertEquals(await gov.approvals.count({ tool: "refund" }), 1);
   * ```
   */
  count(filter?: ApprovalFilter): Promise<number>;
  /**
   * Reads one request. A request can still be read for 30 days after it has ended.
   *
   * @param ref The request's `ref`, such as from an `ApprovalPendingError`.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   approval: true,
   *   execute: () => "Refunded.",
   * });
   * const pending = await assertRejects(
   *   () => gov.call(refund, { orderId: "o-1" }),
   *   ApprovalPendingError,
   * );
   *
   * assertEquals((await gov.approvals.get(pending.ref))?.state, "waiting");
   * ```
   */
  get(ref: string): Promise<ApprovalRequest | undefined>;
  /**
   * Reads one request with every version of its arguments, every vote, and its result. The history
   * is kept for as long as {@linkcode get} finds the request.
   *
   * @param ref The request's `ref`.
   * @param act If `by` has already revealed the current arguments, they are unmasked again.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   approval: true,
   *   execute: () => "Refunded.",
   * });
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }), ApprovalPendingError);
   * const [{ ref }] = await gov.approvals.list();
   * const by = { actor: { id: "kim", roles: ["approver"] }, tenantId: "acme" };
   * await gov.approvals.decide(ref, { by, args: { orderId: "o-2" } });
   *
   * const history = await gov.approvals.history(ref);
   * assertEquals(history?.versions.map(({ args }) => args), [{ orderId: "o-1" }, {
   *   orderId: "o-2",
   * }]);
   * ```
   */
  history(ref: string, act?: Pick<ApprovalAct, "by">): Promise<ApprovalHistory | undefined>;
  /**
   * Lists or searches one approver's inbox, including requests that ended in the last 30 days. The
   * first search in a process reads every request, and later searches read only what has changed.
   *
   * @param query The approver, the words to find, and the page.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   approval: true,
   *   execute: () => "Refunded.",
   * });
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }), ApprovalPendingError);
   *
   * const page = await gov.approvals.search({ approver: "kim", tenantId: "acme", text: "o-1" });
   * assertEquals(page.counts, { needsMe: 1, waitingForOthers: 0, decided: 0 });
   * ```
   */
  search(query: ApprovalQuery): Promise<ApprovalPage>;
  /**
   * Approves, rejects or edits a request, and records that in the audit log. It does not run the
   * call: {@linkcode watch} or {@linkcode resume} does.
   *
   * @param ref The request's `ref`.
   * @param verdict Who decides, and their answer or new arguments.
   * @throws {AuditUnavailableError} If the store does not answer. The decision may still be stored.
   * @throws {AccessDeniedError} If `by` may not answer the request.
   * @throws {ApprovalDeniedError} If the request no longer waits. The message says who decided
   *   what.
   * @throws {GovernanceError} The gate's refusal, if edited arguments do not pass the tool's gates.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   approval: true,
   *   execute: () => "Refunded.",
   * });
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }), ApprovalPendingError);
   * const [{ ref }] = await gov.approvals.list();
   *
   * const by = { actor: { id: "kim", roles: ["approver"] }, tenantId: "acme" };
   * await gov.approvals.decide(ref, { by, approve: true });
   * assertEquals((await gov.approvals.get(ref))?.state, "approved");
   * ```
   */
  decide(ref: string, verdict: ApprovalVerdict): Promise<void>;
  /**
   * Cancels a request whose call has not started, and records that in the audit log.
   *
   * @param ref The request's `ref`.
   * @param act Who cancels the request, and why.
   * @throws {AccessDeniedError} Unless `by` is the requester or an approver.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   approval: true,
   *   execute: () => "Refunded.",
   * });
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }), ApprovalPendingError);
   * const [{ ref }] = await gov.approvals.list();
   *
   * await gov.approvals.cancel(ref, { by: context, reason: "Wrong order." });
   * assertEquals((await gov.approvals.get(ref))?.state, "cancelled");
   * ```
   */
  cancel(ref: string, act: ApprovalCancellation): Promise<void>;
  /**
   * Returns a request's arguments with nothing masked. Each reveal is recorded in the audit log.
   *
   * @param ref The request's `ref`.
   * @param act Who reads the arguments, and why.
   * @throws {AccessDeniedError} If `by` may not answer the request.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const connect = gov.tool({
   *   name: "connect",
   *   description: "Connect to a service.",
   *   parameters: v.object({ apiKey: v.string() }),
   *   approval: true,
   *   execute: () => "Connected.",
   * });
   * await assertRejects(() => gov.call(connect, { apiKey: "k-123" }), ApprovalPendingError);
   *
   * const [{ ref, args }] = await gov.approvals.list();
   * assertEquals(args, { apiKey: "[redacted]" });
   * const by = { actor: { id: "kim", roles: ["approver"] }, tenantId: "acme" };
   * assertEquals(await gov.approvals.reveal(ref, { by }), { apiKey: "k-123" });
   * ```
   */
  reveal(ref: string, act: ApprovalAct): Promise<Json | undefined>;
  /**
   * Runs an approved request as its requester. The call passes through the gates again.
   *
   * @param ref The request's `ref`.
   * @returns The call's result.
   * @throws {GovernanceError} If a gate refuses. The approval is then not spent.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   approval: true,
   *   execute: () => "Refunded.",
   * });
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }), ApprovalPendingError);
   * const [{ ref }] = await gov.approvals.list();
   * const by = { actor: { id: "kim", roles: ["approver"] }, tenantId: "acme" };
   * await gov.approvals.decide(ref, { by, approve: true });
   *
   * assertEquals(await gov.approvals.resume(ref), "Refunded.");
   * ```
   */
  resume(ref: string): Promise<unknown>;
  /**
   * Runs the approved requests of this process's tools, wherever they were approved, and delivers
   * the notices that are due. Use it in a scheduled job, where {@linkcode watch} cannot keep
   * running.
   *
   * @param onNotice Gets each notice, to pass on to its conversation.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   approval: true,
   *   execute: () => "Refunded.",
   * });
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }), ApprovalPendingError);
   * const [{ ref }] = await gov.approvals.list();
   * const by = { actor: { id: "kim", roles: ["approver"] }, tenantId: "acme" };
   * await gov.approvals.decide(ref, { by, approve: true });
   *
   * const statuses: string[] = [];
   * await gov.approvals.resumeDecided((notice) => statuses.push(notice.status));
   * assertEquals(statuses, ["completed"]);
   * ```
   */
  resumeDecided(onNotice: OnNotice): Promise<void>;
  /**
   * Repeats {@linkcode resumeDecided} until the governor is closed.
   *
   * @param onNotice Gets each notice, to pass on to its conversation.
   * @param options How often to poll.
   * @returns A function that stops watching.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   approval: true,
   *   execute: () => "Refunded.",
   * });
   * const status = Promise.withResolvers<string>();
   * gov.approvals.watch((notice) => status.resolve(notice.status), { everyMs: 10 });
   *
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }), ApprovalPendingError);
   * const [{ ref }] = await gov.approvals.list();
   * const by = { actor: { id: "kim", roles: ["approver"] }, tenantId: "acme" };
   * await gov.approvals.decide(ref, { by, approve: true });
   * assertEquals(await status.promise, "completed");
   * ```
   */
  watch(onNotice: OnNotice, options?: PollOptions): () => Promise<void>;
  /**
   * Calls `onRequest` for each new request, for example to notify approvers. If several processes
   * listen, only one of them gets each request.
   *
   * @param onRequest Gets the request. If it throws, it gets the request again later.
   * @param options How often to poll for requests from other processes.
   * @returns A function that stops listening.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { ApprovalPendingError, govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   approval: true,
   *   execute: () => "Refunded.",
   * });
   * const tool = Promise.withResolvers<string>();
   * gov.approvals.onRequest((request) => tool.resolve(request.tool));
   *
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }), ApprovalPendingError);
   * assertEquals(await tool.promise, "refund");
   * ```
   */
  onRequest(onRequest: OnRequest, options?: PollOptions): () => Promise<void>;
}

const FILTER = is.fields({
  tenantId: is.tenantFilter,
  actorId: is.id,
  tool: is.id,
  needsApprovers: is.flag,
  roles: is.texts,
  limit: is.amount,
  state: v.picklist(["waiting", "approved"], '"waiting" or "approved"'),
  after: is.when<string>("a request's cursor", (text) => /^\d{15}\.[0-9a-f]{29}$/.test(text)),
});
const QUERY = is.fields({
  roles: is.texts,
  includeOtherRoles: is.flag,
  tenantId: is.tenantFilter,
  list: v.picklist(
    ["needsMe", "waitingForOthers", "decided"],
    '"needsMe", "waitingForOthers" or "decided"',
  ),
  text: is.string,
  after: is.when<string>("the next of an earlier search", (text) => SEARCH_CURSOR.test(text)),
  limit: is.amount,
}, { approver: is.id });
const POLL = is.fields({ everyMs: is.positive });
const READS_AT_ONCE = 25;

type Round = () => Promise<Promise<void>[]>;

/** Builds `gov.approvals`. Each poll adds its stop function to `stops`. */
export function createApprovals(
  requests: Requests,
  runner: Runner & { checkEdit: CheckEdit },
  stops: Set<() => Promise<void>>,
): Approvals {
  const { ledger } = requests;
  const index = new RequestIndex(requests);
  const listeners = new Set<OnRequest>();
  const rows = async (filter: ApprovalFilter = {}): Promise<Row[]> =>
    await findRows(requests, is.parseOptions("approvals.list", FILTER, filter));
  async function get(ref: string): Promise<ApprovalRequest | undefined> {
    const request = await requests.current(ref);
    return request && await show(requests, request);
  }
  /** Reads each request that still exists. A damaged request is shown from its row in the index. */
  async function showAll(found: { ref: string; row?: Row }[]): Promise<ApprovalRequest[]> {
    const shown: (ApprovalRequest | undefined)[] = [];
    while (found.length) {
      const reads = found.splice(0, READS_AT_ONCE)
        .map(({ ref, row }) => get(ref).catch((error) => ifDamaged(error, row)));
      shown.push(...await Promise.all(reads));
    }
    return shown.filter((request) => request !== undefined);
  }
  const rounds = (onNotice: OnNotice): Round[] => [
    () => startTimers(requests, ledger.now()),
    () => startRuns(requests, runner),
    () =>
      startNotices(requests, async (notice) => {
        await runner.rememberNotice(notice);
        return await onNotice(notice);
      }),
  ];

  /** Runs the rounds on a timer. Whenever a task finishes, the next poll starts at once. */
  function poll(
    name: string,
    callback: unknown,
    options: PollOptions,
    all: Round[],
    keepsAlive: boolean,
  ): { stop(): Promise<void>; wake(): void } {
    if (typeof callback !== "function") {
      throw new GovernanceConfigError(`${name} takes a function.`);
    }
    const what = `approvals.${name}`;
    const { everyMs = 1000 } = is.parseOptions(what, POLL, options);
    const underWay = new Set<Promise<unknown>>();
    const timer = every(everyMs, what, async () => {
      for (const round of all) {
        for (const task of underWay.size < 10 * ROUND ? await round() : []) {
          const done: Promise<unknown> = task.then(timer.wake, printFailure(what))
            .then(() => underWay.delete(done));
          underWay.add(done);
        }
      }
    }, { keepsAlive });
    async function stop(): Promise<void> {
      await timer.stop();
      await deadline(Promise.all(underWay), ledger.database.connection.deadlineMs).catch(() => {});
      stops.delete(stop);
    }
    stops.add(stop);
    return { stop, wake: timer.wake };
  }

  return {
    async list(filter) {
      const shown = await showAll((await rows(filter)).map((row) => ({ ref: row.ref, row })));
      return shown.filter(({ state }) => state === (filter?.state ?? "waiting"));
    },
    count: async (filter) => (await rows(filter)).length,
    get,
    async history(ref, act) {
      const request = await requests.current(ref);
      const by = act && freezeContext(act.by);
      if (!request) return undefined;
      const hasSeen = by && request.revealedTo.includes(by.actor.id) && !mayNotAnswer(request, by);
      return await showHistory(requests, request, !!hasSeen);
    },
    async search(query) {
      is.parseOptions("approvals.search", QUERY, query);
      const { found, ...page } = await findSummaries(index, query, ledger.now());
      return { requests: await showAll(found), ...page };
    },
    decide: (ref, verdict) => decide(requests, runner.checkEdit, ref, verdict),
    cancel: (ref, act) => cancel(requests, ref, act),
    reveal: (ref, act) => reveal(requests, ref, act),
    async resume(ref) {
      await requests.tick(ref, ledger.now());
      return await runner.run(await requests.require(ref));
    },
    async resumeDecided(onNotice) {
      const results = [];
      for (const round of rounds(onNotice)) {
        while (true) {
          const last = await Promise.allSettled(await withoutCaller(round));
          results.push(...last);
          if (last.length < ROUND || last.some(({ status }) => status === "rejected")) break;
        }
      }
      const failure = results.find((result) => result.status === "rejected");
      if (failure) throw failure.reason;
    },
    watch(onNotice, options = {}) {
      const { stop } = poll("watch", onNotice, options, rounds(onNotice), true);
      onReload(`watcher ${ledger.chain}`, stop);
      return stop;
    },
    onRequest(listener, options = {}) {
      const tellAll: OnRequest = (request) =>
        Promise.all([...listeners].map((one) => one(request)));
      const { stop, wake } = poll("onRequest", listener, options, [
        () => startAnnouncements(requests, tellAll),
      ], false);
      listeners.add(listener);
      requests.openListeners.add(wake);
      wake();
      const remove = (): Promise<void> =>
        stop().finally(() => {
          listeners.delete(listener);
          requests.openListeners.delete(wake);
        });
      onReload(`onRequest ${ledger.chain}`, remove);
      return remove;
    },
  };
}

function ifDamaged(error: { code?: string }, row?: Row): ApprovalRequest | undefined {
  if (error?.code !== "governance_error") throw error;
  return row && showDamaged(row);
}
