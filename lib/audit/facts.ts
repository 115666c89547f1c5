/**
 * What Damper itself knows about a call. A fact never holds the call's data, such as a budget's
 * `key` or a call's cost, so the dashboard can show every fact. Facts are erased with the rest of
 * the entry's body.
 */
export interface Facts {
  /** The budget that refused the call: a shared budget's name, or else the tool's. */
  budget?: string;
  /** How much of that budget was in use. */
  spent?: number;
  /** The most that may be spent. */
  max?: number;
  /** The length of that budget's window. */
  windowMs?: number;
  /** How many requests an actor may have waiting, if that refused the call. */
  maxWaiting?: number;
  /** How long until the refused call would fit. It is absent if the call can never fit. */
  retryAfterMs?: number;
  /** What the switch that refused the call has switched off. */
  switchedOff?: "tool" | "every tool";
  /** Whose calls that switch applies to. */
  switchedOffFor?: "actor" | "tenant" | "everyone";
  /** Containment treated the call's result or error as an outsider's text. */
  untrusted?: true;
}
