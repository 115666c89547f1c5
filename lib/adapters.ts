/**
 * Redactors for the log, wire policies for browsers, and the default role and approval adapters.
 *
 * @module
 */
export { autoApprove } from "./approvals/policy.ts";
export { defaultRbac } from "./core/gates/roles.ts";
export { PLACEHOLDER } from "./redaction/detector.ts";
export {
  composeRedactors,
  defaultRedactor,
  identityRedactor,
  redactFields,
  type Redactor,
  textRedactor,
} from "./redaction/redactors.ts";
export { publishRaw, type WireKind, type WirePolicy, withhold } from "./redaction/wire.ts";
