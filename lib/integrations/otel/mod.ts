/**
 * OpenTelemetry spans and metrics. No attribute holds a payload, a person's id or anyone's words.
 *
 * @module
 */
export { enableTelemetry, type TelemetryOptions } from "./telemetry.ts";
