// The types of a tool's spec, and of the tool that `gov.tool` makes from it.
//
// An app without Flue must be able to compile them, so this file describes the shapes that Flue uses
// and imports nothing from Flue. `tests/core/types_test.ts` compares them with Flue's own types.
import type { GenericSchema, InferOutput } from "valibot";
import type { Json } from "../../values/json.ts";
import type { JsonOf } from "../../values/plain.ts";
import type { CallContext } from "../call.ts";
import type { ArgsOf, StandardSchema } from "./schema.ts";
import type { Gates, Idempotency, Values } from "./tool.ts";

/** The second argument of a handler. It is frozen. */
export type ExecutionContext<Harness extends boolean = false, Durable extends boolean = false> =
  & CallContext
  & {
    /** Flue's progress log. Outside a turn it writes nowhere. */
    readonly log: FlueLogger;
  }
  & (Harness extends true ? { readonly harness: FlueHarness } : unknown)
  & (Durable extends true ? { readonly step: FlueStep } : unknown);

/**
 * The result of a handler that returns a `T`. A generator or a stream gives its last value, bytes are
 * joined, and the iterator of a collection gives an array.
 */
export type ResultOf<T> = unknown extends T ? T
  : T extends
    AsyncGenerator<infer Yielded, infer Returned> | Generator<infer Yielded, infer Returned>
    ? unknown extends Returned ? Awaited<Yielded>
    : Returned extends void ? Awaited<Yielded>
    : Awaited<Returned>
  : T extends AsyncIterable<infer Item> ? Item
  : T extends IterableIterator<infer Item> ? Awaited<Item>[]
  : T;

/** What every tool's spec has. */
export interface BaseToolSpec<
  Schema extends StandardSchema,
  Result,
  Harness extends boolean,
  Durable extends boolean,
> extends Gates<ArgsOf<Schema>> {
  /** The name that the model calls. */
  name: string;
  /** What the model is told of the tool. */
  description: string;
  /** Any Standard Schema for an object. Every callback's arguments have its output type. */
  parameters: Schema;
  /** Does the work, once every gate has passed. A generator or a stream is run to its end. */
  execute: (
    args: ArgsOf<Schema>,
    ctx: ExecutionContext<Harness, Durable>,
  ) => Result | Promise<Result>;
  /** For containment: the values in its result that come from the application's own systems. */
  vouches?: (result: ResultOf<Result>) => Values | Promise<Values>;
  /**
   * Declares that something outside Damper, such as a sandbox, restricts what this primitive can
   * reach.
   */
  egressControlled?: boolean;
  /** Lets a side effect be defined with no gate. */
  unsafeAllowUnauthorized?: boolean;
  /**
   * How long a call may take. After that, its signal fires, and an unfinished claim on its
   * idempotency key goes stale.
   */
  timeoutMs?: number;
  /** Flue only: the handler gets `step`, and runs again after a crash. */
  durable?: Durable;
  /** Flue only: the handler gets `harness`. */
  harness?: Harness;
  /** Hints about the tool's behavior, as MCP defines them. */
  annotations?: McpToolAnnotations;
}

/** A tool without an idempotency key. */
export interface ToolSpec<
  Schema extends StandardSchema = StandardSchema,
  Result = unknown,
  Output = ResultOf<Result>,
  Harness extends boolean = false,
  Durable extends boolean = false,
> extends BaseToolSpec<Schema, Result, Harness, Durable> {
  /** A spec with an idempotency key is a {@linkcode KeyedToolSpec}. */
  idempotency?: undefined;
  /** What the model gets in place of the whole result. */
  toModelOutput?: (
    result: ResultOf<Result>,
    ctx: ExecutionContext<Harness, Durable>,
  ) => Output | Promise<Output>;
}

/** A tool whose retries are replayed. */
export interface KeyedToolSpec<
  Schema extends StandardSchema = StandardSchema,
  Result = unknown,
  Output = ResultOf<Result>,
  Harness extends boolean = false,
  Durable extends boolean = false,
> extends BaseToolSpec<Schema, Result, Harness, Durable> {
  /** The idempotency key, which names the operation so that it runs at most once. */
  idempotency: Idempotency<ArgsOf<Schema>>;
  /** What the model gets. It is given the result's JSON form, the first time and on a replay. */
  toModelOutput?: (
    result: JsonOf<ResultOf<Result>>,
    ctx: ExecutionContext<Harness, Durable>,
  ) => Output | Promise<Output>;
}

/** A tool for `gov.call`, `toAiTools`, `registerTools` and Flue's `useTool`. */
export interface GovernedTool<Input = unknown, Output = unknown> {
  /** The name that the model calls. */
  readonly name: string;
  /** What the model is told about the tool. */
  readonly description: string;
  /** The spec's `parameters`, as the Valibot schema that Flue requires. */
  readonly input: GenericSchema<Record<string, unknown>, unknown>;
  /** Flue's output schema. A governed tool has none. */
  readonly output: undefined;
  /** Whether the handler needs Flue's harness. */
  readonly harness?: boolean;
  /** Whether Flue runs the handler again after a crash. */
  readonly durable?: boolean;
  /** How long a call may take before its signal fires. */
  readonly timeoutMs?: number;
  /** Hints about the tool's behavior, as MCP defines them. */
  readonly annotations?: Readonly<McpToolAnnotations>;
  /** Flue calls this to run the tool. In your own code, use `gov.call`. */
  run(call: FlueCall): FlueAnswer | Promise<FlueAnswer>;
  /** Only carries the types. It is never set. */
  readonly "~types"?: { input: Input; output: Output };
}

/** Hints about a tool's behavior, as MCP defines them. Damper passes them on and enforces none. */
export interface McpToolAnnotations {
  /** A name to show to people. */
  title?: string;
  /** The tool changes nothing. */
  readOnlyHint?: boolean;
  /** The tool may delete or overwrite data. */
  destructiveHint?: boolean;
  /** Repeating a call has no further effect. */
  idempotentHint?: boolean;
  /** The tool reaches systems outside the application. */
  openWorldHint?: boolean;
}

/** What Flue passes to a tool's `run`. */
export interface FlueCall {
  /** The arguments, which Flue has parsed with the tool's `input`. */
  readonly data: unknown;
  /** The id that the model gave the call. It can repeat. */
  readonly toolCallId: string;
  /** Fires on a timeout or an abort. */
  readonly signal?: AbortSignal;
  /** Flue's progress log. */
  readonly log: FlueLogger;
  /** Present if the tool is `durable`. */
  readonly step?: FlueStep;
  /** Present if the tool asks for the harness. */
  readonly harness?: object;
}

/** What a tool's `run` returns to Flue. */
export interface FlueAnswer {
  /** What the model is given. */
  output?: Json;
  /** Asks Flue to end the turn, because the call waits for approval. */
  terminate?: boolean;
}

/** Flue's progress log. */
export type FlueLogger = Record<
  "info" | "warn" | "error",
  (message: string, attributes?: Record<string, unknown>) => void
>;

/** The steps of a durable tool. */
export interface FlueStep {
  /** Runs `work` and stores its result. After a crash, a finished step returns the stored result. */
  do<T>(name: string, work: () => T | Promise<T>): Promise<T>;
}

/**
 * Flue's harness, as of Flue 2.3. In the npm package, `.ci/pack.ts` replaces this type with the one
 * from the app's own Flue, if Flue is installed.
 */
export interface FlueHarness {
  /** The harness's name. */
  readonly name: string;
  /** Prompts the model for an answer that fits the schema in `result`. */
  prompt<Schema extends GenericSchema>(
    text: string,
    options: FluePromptOptions & { result: Schema },
  ): FluePrompt<{ data: InferOutput<Schema> }>;
  /** Prompts the model for text. */
  prompt(text: string, options?: FluePromptOptions): FluePrompt<{ text: string }>;
  /** Compacts the harness's conversation. */
  compact(): Promise<void>;
  /** The agent's files and shell. Damper does not govern what a handler does with them. */
  readonly sandbox: FlueSandbox;
}

interface FluePromptOptions {
  tools?: object[];
  model?: string;
  thinkingLevel?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
  signal?: AbortSignal;
  images?: { type: "image"; data: string; mimeType: string }[];
  documents?: { type: "document"; data: string; mimeType: string }[];
}

interface FluePrompt<Answer> extends Promise<Answer & FluePromptDetails> {
  readonly signal: AbortSignal;
  abort(reason?: unknown): void;
}

interface FluePromptDetails {
  model: { provider: string; id: string };
  usage: FlueUsage & { totalTokens: number; cost: FlueUsage & { total: number } };
}

type FlueUsage = Record<"input" | "output" | "cacheRead" | "cacheWrite", number>;

interface FlueSandbox {
  cwd: string;
  resolvePath(path: string): string;
  exec(
    command: string,
    options?: {
      cwd?: string;
      env?: Record<string, string>;
      timeoutMs?: number;
      signal?: AbortSignal;
    },
  ): Promise<{ stdout: string; stderr: string; exitCode: number }>;
  readFile(path: string): Promise<string>;
  readFileBuffer(path: string): Promise<Uint8Array>;
  writeFile(path: string, content: string | Uint8Array): Promise<void>;
  stat(path: string): Promise<
    { isFile: boolean; isDirectory: boolean; isSymbolicLink?: boolean; size?: number; mtime?: Date }
  >;
  readdir(path: string): Promise<string[]>;
  exists(path: string): Promise<boolean>;
  mkdir(path: string, options?: { recursive?: boolean }): Promise<void>;
  rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void>;
}
