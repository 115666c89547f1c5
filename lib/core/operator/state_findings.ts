// The findings about an app's requests, idempotency keys and published tools.
import type { RequestRecord } from "../../approvals/request.ts";
import { findRows } from "../../approvals/view.ts";
import { createClaims } from "../../idempotency/claims.ts";
import { OPERATOR } from "../../store/table.ts";
import { damperCommand, flag, WHO } from "../../values/command_line.ts";
import { coreOf } from "../core.ts";
import type { ManifestEntry } from "../tools/manifest.ts";
import { publishedTools } from "../tools/published.ts";
import { type AppPlace, duration, type Finding, listNames } from "./finding.ts";

/** The most approval requests, and the most held idempotency keys, that are read. */
const MAX_READ = 100;

const countOf = ({ length }: unknown[]): string =>
  `${length}${length < MAX_READ ? "" : " or more"}`;
const toolsOf = (calls: { tool: string }[]): string => listNames(calls.map(({ tool }) => tool));

/** Reads the state, which must be of the present format and under this process's HMAC key. */
export async function* stateFindings(gov: object, place: AppPlace): AsyncGenerator<Finding> {
  const { chains, switches, approval: { requests, role } } = coreOf(gov);
  const off = await switches.read();

  const rows = await findRows(requests, { state: "approved", limit: MAX_READ });
  const read = await Promise.allSettled(rows.map(({ ref }) => requests.read(ref)));
  const approved = read.flatMap((one) => one.status === "fulfilled" && one.value || []);
  yield* approvedFindings(approved, (request) => !!off.find(request), place, chains.home.now());

  const held = await createClaims(chains, role, () => {}).list({ limit: MAX_READ });
  if (held.length) {
    yield {
      id: "held_keys",
      level: "warning",
      message: `Calls with an unknown outcome: ${countOf(held)}, of ${toolsOf(held)}. ` +
        "Their idempotency keys are held, so every retry is refused.",
      step:
        "List them, find out whether each took effect, and settle it with --done or --not-done.",
      commands: [damperCommand("claims", place)],
    };
  }

  const { tools, rules } = await publishedTools(gov);
  const sideEffects = [...tools, ...rules].filter((entry): entry is ManifestEntry =>
    "sideEffect" in entry && entry.sideEffect &&
    !off.find({ tool: entry.name, tenantId: OPERATOR, actorId: "" })
  );
  yield* toolFindings(sideEffects, tools, place);
}

function* approvedFindings(
  approved: RequestRecord[],
  isOff: (request: RequestRecord) => boolean,
  place: AppPlace,
  now: number,
): Generator<Finding> {
  const { due = [], off = [] } = Object.groupBy(approved, (one) => isOff(one) ? "off" : "due");
  if (due.length) {
    const since = Math.min(...due.map((one) => one.votes.at(-1)?.at ?? one.requestedAt));
    const byModel = due.some(({ needsTurn }) => needsTurn)
      ? " Some run only when the model repeats the call, so pass each notice on to its conversation."
      : "";
    yield {
      id: "approved_not_run",
      level: "warning",
      message: `Approved calls that have not run: ${countOf(due)}, of ${toolsOf(due)}. ` +
        `The oldest has waited for ${duration(now - since)}.`,
      step: `Call gov.approvals.watch(onNotice) in a process that defines the tools.${byModel}`,
    };
  }
  if (off.length) {
    yield {
      id: "approved_but_off",
      level: "warning",
      message: `Approved calls that an off switch holds: ${countOf(off)}, of ${toolsOf(off)}.`,
      step: "List the switches. The calls run after `damper enable`, unless they are cancelled.",
      commands: [damperCommand("disabled", place)],
    };
  }
}

function* toolFindings(
  sideEffects: ManifestEntry[],
  tools: ManifestEntry[],
  place: AppPlace,
): Generator<Finding> {
  const ungated = sideEffects.filter(({ scope, authorize, requireRoles, approval }) =>
    !scope && !authorize && !requireRoles.length && approval !== "always"
  );
  if (ungated.length) {
    yield {
      id: "no_gate",
      level: "unsafe",
      message: `Anyone can call these side effects: ${listNames(ungated.map(({ name }) => name))}.`,
      step: "Give each a scope, authorize, requireRoles or approval: true (--ask for the proxy), " +
        "or sideEffect: false if it only reads. Until then, or if the app no longer has the tool, " +
        "switch it off.",
      // A rule's name can be a pattern, and a switch takes only a whole name.
      commands: ungated.filter((entry) => tools.includes(entry) || !entry.name.includes("*"))
        .map(({ name }) => damperCommand(`disable ${flag("tool", name)} ${WHO}`, place)),
    };
  }
  const unkeyed = sideEffects.filter(({ idempotency }) => !idempotency).map(({ name }) => name);
  if (unkeyed.length) {
    yield {
      id: "no_idempotency_key",
      level: "warning",
      message: `A retry runs these side effects again: ${listNames(unkeyed)}.`,
      step: "Give each an idempotency key, such as idempotency: { key: (a) => a.orderId }.",
    };
  }
}
