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
import { asOf, mayNotAnswer } from "./request.ts";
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
   * The time between two looks.
   * @default {1000}
   */
  everyMs?: number;
}

/** The built-in approval inbox. */
export interface Approvals {
  /**
   * The requests that wait, oldest first.
   * @throws {GovernanceConfigError} If they cannot be read with this key.
   */
  list(filter?: ApprovalFilter): Promise<ApprovalRequest[]>;
  /** How many {@linkcode list} would give. It reads only an index. */
  count(filter?: ApprovalFilter): Promise<number>;
  /** One request, also for 30 days after it has ended. */
  get(ref: string): Promise<ApprovalRequest | undefined>;
  /**
   * One request with every version of its arguments, every vote and its result, for as long as
   * {@linkcode get} finds it.
   * @param act If `by` has already revealed the present arguments, they get them unmasked again.
   */
  history(ref: string, act?: Pick<ApprovalAct, "by">): Promise<ApprovalHistory | undefined>;
  /**
   * Lists or searches the requests that an approver can decide, or could have in the last 30 days.
   * The first search in a process reads every request, and later ones only what has changed.
   */
  search(query: ApprovalQuery): Promise<ApprovalPage>;
  /**
   * Approves, rejects or edits, on the record.
   * @throws {AuditUnavailableError} If the store does not answer. The decision may still be stored.
   * @throws {AccessDeniedError} If `by` may not answer it.
   * @throws {ApprovalDeniedError} If it no longer waits. The message says who decided what.
   * @throws {GovernanceError} The gate's refusal, if an edit does not pass.
   */
  decide(ref: string, verdict: ApprovalVerdict): Promise<void>;
  /**
   * Ends a request that has not begun to run, on the record.
   * @throws {AccessDeniedError} Unless `by` is its requester or an approver.
   */
  cancel(ref: string, act: ApprovalCancellation): Promise<void>;
  /**
   * The arguments with nothing masked. Each look is on the record.
   * @throws {AccessDeniedError} If `by` may not answer it.
   */
  reveal(ref: string, act: ApprovalAct): Promise<Json | undefined>;
  /**
   * Runs an approved request as its requester, through the gates again, and gives its result.
   * @throws {GovernanceError} If a gate refuses. The approval is then not spent.
   */
  resume(ref: string): Promise<unknown>;
  /** Runs every request that has been approved, here or elsewhere, and hands over each notice that is due. */
  resumeDecided(onNotice: OnNotice): Promise<void>;
  /**
   * Does {@linkcode resumeDecided} again and again, until `gov` is closed.
   * @returns The way to stop sooner.
   */
  watch(onNotice: OnNotice, options?: PollOptions): () => Promise<void>;
  /**
   * Tells `onRequest` of each new request once, in one of the processes that have called this.
   * @returns The way to stop.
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
const READS_AT_ONCE = 25;

type Round = () => Promise<Promise<void>[]>;

/** Builds `gov.approvals`. The way to stop each poll is added to `stops`. */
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
    const stored = await requests.read(ref);
    return stored && await show(requests, asOf(stored, ledger.now()));
  }
  /** Shows each request that is still there. One that is damaged is shown as far as its row goes. */
  async function showAll(found: { ref: string; row?: Row }[]): Promise<ApprovalRequest[]> {
    const shown: (ApprovalRequest | undefined)[] = [];
    while (found.length) {
      shown.push(
        ...await Promise.all(
          found.splice(0, READS_AT_ONCE).map(({ ref, row }) =>
            get(ref).catch((error) => ifDamaged(error, row))
          ),
        ),
      );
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

  /** Repeats rounds. Whatever a round has done makes the next one start at once. */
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
    const { everyMs = 1000 } = is.parseOptions(
      `approvals.${name}`,
      is.fields({ everyMs: is.positive }),
      options,
    );
    const underWay = new Set<Promise<unknown>>();
    const timer = every(everyMs, `approvals.${name}`, async () => {
      for (const round of all) {
        for (const task of underWay.size < 10 * ROUND ? await round() : []) {
          const done: Promise<unknown> = task.then(timer.wake, printFailure(`approvals.${name}`))
            .then(() => underWay.delete(done));
          underWay.add(done);
        }
      }
    }, { keepsAlive });
    async function stop(): Promise<void> {
      await timer.stop();
      await deadline(Promise.all(underWay), ledger.database.connection.deadlineMs).catch(() => {});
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
      const [stored, by] = [await requests.read(ref), act && freezeContext(act.by)];
      if (!stored) return undefined;
      const hasSeen = !!by && stored.revealedTo.includes(by.actor.id) && !mayNotAnswer(stored, by);
      return await showHistory(requests, asOf(stored, ledger.now()), hasSeen);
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
