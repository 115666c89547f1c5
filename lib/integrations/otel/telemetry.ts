import {
  type Attributes,
  type BatchObservableCallback,
  type Meter,
  metrics,
  type Span,
  SpanStatusCode,
  trace,
  type Tracer,
} from "@opentelemetry/api";
import type { AuditInput } from "../../audit/entry.ts";
import { parseLine } from "../../audit/line.ts";
import type { Call, CallResult } from "../../core/call.ts";
import { coreOf } from "../../core/core.ts";
import { GovernanceError, isGovernanceDenial } from "../../errors.ts";
import type { Governor } from "../../governor.ts";
import { AbortedError } from "../../refusals.ts";
import { deadline } from "../../runtime/time.ts";
import * as is from "../../values/options.ts";

/** Options of {@linkcode enableTelemetry}. */
export interface TelemetryOptions {
  /** The tracer to use. By default it comes from the global provider. */
  tracer?: Tracer;
  /** The meter to use. By default it comes from the global provider, which must already be set. */
  meter?: Meter;
}

const SCOPE = "@damper/damper";
const OPTIONS = is.fields({
  tracer: is.withMethods("startActiveSpan"),
  meter: is.withMethods("createHistogram"),
});
/** Histogram buckets that range from a local commit to a slow handler. */
const SECONDS = {
  unit: "s",
  advice: {
    explicitBucketBoundaries: [
      ...[0.001, 0.01, 0.1, 1].flatMap((time) => [time, 2.5 * time, 5 * time]),
      10,
      60,
    ],
  },
};

/** How long a collection of metrics waits for the database. The app's other metrics wait with it. */
const GAUGE_WAIT_MS = 250;

/** A call that is being traced. */
interface Traced {
  span: Span;
  commitMs: number;
  isReplay?: boolean;
}

/** The name of a tool that does not exist is the model's own text. */
const toolName = ({ tool }: Call): string => tool.isInvented ? "(unknown)" : tool.name;

/**
 * Damper's code for an error, or else the error's class. Another error's `name` and `code` could
 * hold any text.
 */
function errorType(error: unknown): string {
  if (error instanceof GovernanceError) return error.code;
  return (error instanceof Error && error.constructor?.name) || "_OTHER";
}

/** A call's attributes, named as in the audit log. Every value comes from a small, fixed set. */
function describe(call: Call, result: CallResult, { isReplay }: Traced): Attributes {
  const tool = { "damper.tool": toolName(call) };
  const said = (decision: string, outcome: string, gate?: string, code?: string): Attributes => ({
    ...tool,
    "damper.decision": decision,
    "damper.outcome": outcome,
    ...gate && { "damper.gate": gate, "damper.code": code },
    ...outcome === "error" && "error" in result && { "error.type": errorType(result.error) },
  });
  if (result.status === "completed") return said("allow", isReplay ? "replayed" : "success");
  if (result.status === "failed") return said("allow", "error");
  if (result.status === "pending") return said("defer", "pending", "approval", "approval_pending");
  const { gate, error } = result;
  const isDenial = isGovernanceDenial(error) || error instanceof AbortedError;
  const { code, executed } = result.error as { code: string; executed?: boolean };
  return said(executed ? "allow" : "deny", isDenial ? "denied" : "error", gate, code);
}

/**
 * Returns a function that reads the gauges' values and never waits long. A slow answer is kept for the
 * next collection, and after a failure there are no values.
 */
function gaugeReader(gov: Governor): () => Promise<{ waiting: number; held: number } | undefined> {
  let latest: { waiting: number; held: number } | undefined;
  let reading: Promise<unknown> | undefined;
  return async () => {
    reading ??= Promise.all([gov.approvals.count(), gov.claims.list()])
      .then(([waiting, held]) => latest = { waiting, held: held.length }, () => latest = undefined)
      .finally(() => reading = undefined);
    await deadline(reading, GAUGE_WAIT_MS).catch(() => {});
    return latest;
  };
}

/**
 * Creates an OpenTelemetry span for each of a governor's calls, and reports metrics. Calling this
 * again replaces the earlier setup.
 *
 * @param gov The governor.
 * @param options The tracer and the meter. By default they come from the global providers.
 * @returns A function that turns telemetry off.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import * as v from "valibot";
 * import { govern } from "@damper/damper";
 * import { enableTelemetry } from "@damper/damper/otel";
 *
 * const context = { actor: { id: "u-1", roles: ["support"] }, tenantId: "acme" };
 * await using gov = govern({ kv: ":memory:", context });
 * const refund = gov.tool({
 *   name: "refund",
 *   description: "Refund an order.",
 *   parameters: v.object({ orderId: v.string() }),
 *   execute: () => "Refunded.",
 * });
 *
 * // With an OpenTelemetry provider registered, this call has the span "govern refund".
 * const stop = enableTelemetry(gov);
 * assertEquals(await gov.call(refund, { orderId: "o-1" }), "Refunded.");
 * stop();
 * ```
 */
export function enableTelemetry(gov: Governor, options: TelemetryOptions = {}): () => void {
  const core = coreOf(gov);
  const { tracer = trace.getTracer(SCOPE), meter = metrics.getMeter(SCOPE) } = is.parseOptions(
    "enableTelemetry",
    OPTIONS,
    options,
  );
  const calls = meter.createCounter("damper.calls", { unit: "{call}" });
  const observed = meter.createCounter("damper.observed", { unit: "{verdict}" });
  const callTime = meter.createHistogram("damper.call.duration", SECONDS);
  const commitTime = meter.createHistogram("damper.commit.duration", SECONDS);
  const requests = meter.createObservableGauge("damper.requests.waiting", { unit: "{request}" });
  const keys = meter.createObservableGauge("damper.keys.held", { unit: "{key}" });
  const traced = new Map<string | undefined, Traced>();

  function onStored({ callId, outcome }: AuditInput, line: string, ms: number): void {
    commitTime.record(ms / 1000);
    const call = traced.get(callId);
    if (!call) return;
    call.commitMs += ms;
    call.isReplay = outcome === "replayed";
    const seq = call.span.isRecording() ? parseLine(line).header?.seq : undefined;
    if (seq === undefined) return;
    call.span.setAttribute(outcome === "executing" ? "damper.intent.seq" : "damper.seq", seq);
  }

  function finish(call: Call, result: CallResult, state: Traced, ms: number): void {
    const { span, commitMs } = state;
    const attributes = describe(call, result, state);
    calls.add(1, attributes);
    callTime.record(ms / 1000, attributes);
    for (const [gate, verdict] of Object.entries(call.observed ?? {})) {
      span.setAttribute(`damper.observed.${gate}`, verdict);
      observed.add(1, {
        "damper.tool": toolName(call),
        "damper.gate": gate,
        "damper.verdict": verdict,
      });
    }
    span.setAttributes({
      ...attributes,
      "damper.call.id": call.id,
      "damper.chain": call.ledger.log.chain,
      "damper.commit.duration": commitMs / 1000,
      "damper.containment": call.containment?.mark,
    });
    if (attributes["damper.outcome"] === "error") span.setStatus({ code: SpanStatusCode.ERROR });
    span.end();
  }

  function traceCall(call: Call, run: () => Promise<CallResult>): Promise<CallResult> {
    return tracer.startActiveSpan(`govern ${toolName(call)}`, async (span) => {
      const [state, start] = [{ span, commitMs: 0 }, performance.now()];
      traced.set(call.id, state);
      const result = await run();
      traced.delete(call.id);
      try {
        finish(call, result, state, performance.now() - start);
      } catch {
        // The call has run, and a faulty exporter must not hide its result.
      }
      return result;
    });
  }

  const readGauges = gaugeReader(gov);
  const count: BatchObservableCallback = async (result) => {
    const values = await readGauges();
    if (!values) return;
    result.observe(requests, values.waiting);
    result.observe(keys, values.held);
  };
  const { calls: pipeline, chains: { home: { observers } } } = core;
  function stop(): void {
    meter.removeBatchObservableCallback(count, [requests, keys]);
    observers.delete(onStored);
    if (pipeline.tracer?.stop === stop) pipeline.tracer = undefined;
  }
  pipeline.tracer?.stop();
  meter.addBatchObservableCallback(count, [requests, keys]);
  observers.add(onStored);
  pipeline.tracer = { trace: traceCall, stop };
  return stop;
}
