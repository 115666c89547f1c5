import * as v from "valibot";
import type { ApprovalAdapter } from "./approvals/policy.ts";
import { Requests } from "./approvals/requests.ts";
import { checkChainName } from "./audit/chain_name.ts";
import type { AuditSink } from "./audit/entry.ts";
import { type HmacKey, Keyring } from "./audit/keyring.ts";
import { KvDriver } from "./audit/kv_driver.ts";
import { Ledger } from "./audit/ledger.ts";
import { AuditLog, driverOf } from "./audit/log.ts";
import { chainSetting, hmacKeySetting } from "./audit/settings.ts";
import { SinkDriver } from "./audit/sink_driver.ts";
import { AllowList } from "./containment/allow_list.ts";
import { Conversations } from "./containment/conversations.ts";
import type { TrustedSources } from "./core/gates/authorize.ts";
import { defaultRbac, type RbacAdapter } from "./core/gates/roles.ts";
import { Outcomes } from "./core/outcomes.ts";
import type { Services } from "./core/services.ts";
import { GovernanceConfigError } from "./errors.ts";
import { Bindings } from "./identity/bindings.ts";
import { Chains } from "./identity/chains.ts";
import type { TrustedContext } from "./identity/context.ts";
import { type ContextResolver, Identity } from "./identity/identity.ts";
import { Switches } from "./limits/switches.ts";
import { appDatabase, HashChainAuditLog, KV_SOURCE } from "./logs.ts";
import type { CheckpointSchedule } from "./proof/schedule.ts";
import { defaultRedactor, type Redactor } from "./redaction/redactors.ts";
import type { KvSource } from "./runtime/kv.ts";
import { isRecord } from "./values/json.ts";
import * as is from "./values/options.ts";

/** The long form of the `containment` option. */
export interface ContainmentOptions {
  /** `"enforce"` asks the user to confirm risky calls. `"observe"` only records those calls. */
  mode: "enforce" | "observe" | "off";
  /**
   * Targets that never need confirmation: an exact value, `*@example.com` for the addresses at a
   * domain, or `*.example.com` for links to that host and its subdomains.
   */
  allow?: readonly string[];
}

/** Options of the built-in approval inbox. */
export interface InboxOptions {
  /**
   * The role that may decide approval requests and settle held idempotency keys.
   * @default {"approver"}
   */
  role?: string;
  /**
   * How long an approval request stays valid, in milliseconds.
   * @default {86400000}
   */
  ttlMs?: number;
  /**
   * How many approval requests one actor may have waiting.
   * @default {100}
   */
  maxPerActor?: number;
}

/** Options of `govern()`. All have defaults. */
export interface GovernOptions {
  /**
   * The database for idempotency keys, approvals, rate limits and bindings. It also holds the audit
   * log, unless `audit` is set. The default is `DAMPER_KV`, then the database attached on Deno
   * Deploy, then `.damper/damper.db`.
   */
  kv?: KvSource;
  /**
   * The name of the audit log's chain in the database, or a function that returns a chain's name
   * for each caller. The default is `DAMPER_CHAIN`, or else `"default"`. With a function, calls
   * that have no identity are recorded in that default chain.
   */
  chain?: string | ((context: TrustedContext) => string);
  /**
   * Keeps the audit log outside the database: in the JSONL file at this path, or in any object with
   * `append` and `entries`.
   */
  audit?: string | AuditSink;
  /**
   * The secret that authenticates the audit log and encrypts the stored state. By default it is
   * read from `DAMPER_HMAC_KEY` or `DAMPER_HMAC_KEY_FILE`.
   */
  hmacKey?: HmacKey;
  /**
   * Who is calling: a fixed context for every call, or a function that finds a conversation's
   * context. Use it instead of `gov.bind`.
   */
  context?: TrustedContext | ContextResolver;
  /** Masks sensitive values in the audit log, for every tool that has no `redact` of its own. */
  redaction?: Redactor;
  /** Your application's look-up functions, by the name that `trusted()` refers to. */
  trustedSources?: TrustedSources;
  /** Decides whether a caller meets `requireRoles`. By default, any one of the roles is enough. */
  rbac?: RbacAdapter;
  /** Your own approval system, to use instead of the built-in inbox. */
  approval?: ApprovalAdapter;
  /** Options of the built-in approval inbox. */
  inbox?: InboxOptions;
  /**
   * Contains prompt injection. Once a conversation has read untrusted text, the user must confirm
   * any call to a target that neither the user nor the app has named. `"observe"` only records such
   * calls. If a tool has `targets` or `vouches`, this option is required, even if it is `"off"`.
   */
  containment?: ContainmentOptions["mode"] | ContainmentOptions;
  /** Signs checkpoints on a schedule. */
  checkpoints?: CheckpointSchedule;
  /**
   * How long a call waits for the database or for one of your callbacks, in milliseconds.
   * @default {10000}
   */
  deadlineMs?: number;
  /**
   * Returns the current time in milliseconds. Replace it in tests.
   * @default {Date.now}
   */
  clock?: () => number;
}

const MODE = v.picklist(["enforce", "observe", "off"], '"enforce", "observe" or "off"');

const OPTIONS = is.fields({
  kv: KV_SOURCE,
  chain: is.either(is.text, is.callback),
  audit: is.either(is.withMethods("append", "entries"), is.text),
  hmacKey: is.anything,
  context: is.either(is.object, is.callback),
  redaction: is.callback,
  trustedSources: v.record(v.string(), is.callback, "an object"),
  rbac: is.withMethods("can"),
  approval: is.withMethods("request"),
  inbox: is.fields({ role: is.text, ttlMs: is.positive, maxPerActor: is.positive }),
  containment: v.lazy((setting) =>
    isRecord(setting) ? is.fields({ allow: is.texts }, { mode: MODE }) : MODE
  ),
  checkpoints: is.object,
  deadlineMs: is.positive,
  clock: is.callback,
});

/**
 * Checks the options, and builds the services that all calls share. It does not open the database.
 * @param onWritten Called with the name of a tenant's chain whenever this process writes to it.
 */
export function createServices(
  options: GovernOptions,
  onWritten?: (chain: string) => void,
): Services {
  const { rbac = defaultRbac, approval: adapter, inbox = {}, trustedSources: sources = {} } = is
    .parseOptions("govern", OPTIONS, options);
  const [name, choose] = typeof options.chain === "function"
    ? [undefined, options.chain]
    : [options.chain];
  if (choose && options.audit) {
    throw new GovernanceConfigError(
      'govern: "chain" can be a function only without the "audit" option.',
    );
  }
  const ledger = createLedger(options, name);
  const chains = new Chains(ledger, options.redaction ?? defaultRedactor, choose, onWritten);
  const { role = "approver", ttlMs = 24 * 3_600_000, maxPerActor = 100 } = inbox;
  const { mode = "off", allow: patterns }: Partial<ContainmentOptions> =
    typeof options.containment === "object" ? options.containment : { mode: options.containment };
  const allow = new AllowList(patterns);
  return {
    chains,
    identity: new Identity(options.context, new Bindings(chains)),
    rbac,
    sources,
    containment: mode === "off"
      ? undefined
      : { mode, allow, conversations: new Conversations(ledger) },
    hasContainmentSetting: !!options.containment,
    approval: { requests: new Requests(chains), adapter, role, ttlMs, maxPerActor },
    switches: new Switches(ledger.records),
    outcomes: new Outcomes(ledger.database.connection),
    running: new Map(),
  };
}

function createLedger(options: GovernOptions, name: string | undefined): Ledger {
  const { audit, deadlineMs } = options;
  const given = driverOf(audit)?.keyring;
  const keyed = "hmacKey" in options
    ? { hmacKey: options.hmacKey }
    : given?.keys.length
    ? given.option()
    : hmacKeySetting();
  const keyring = Keyring.of(keyed);
  if (given && given.current.id !== keyring.current.id) {
    throw new GovernanceConfigError(
      'govern: the "audit" log must have the same hmacKey as govern.',
    );
  }
  const chain = checkChainName(
    name ?? (audit as AuditLog | undefined)?.chain ?? chainSetting() ?? "default",
  );
  const database = appDatabase(options, keyring, chain);
  if (options.clock) database.connection.clock = options.clock;
  const log = given
    ? audit as AuditLog
    : typeof audit === "string"
    ? new HashChainAuditLog({ path: audit, deadlineMs, ...keyed })
    : new AuditLog(
      audit
        ? new SinkDriver(keyring, audit, database.connection.deadlineMs)
        : new KvDriver(database, keyring, chain),
    );
  return new Ledger(log, database, chain);
}
