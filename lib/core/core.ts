import { GovernanceConfigError } from "../errors.ts";
import type { Calls } from "./calls.ts";
import type { Services } from "./services.ts";
import type { Tools } from "./tools/tools.ts";

/** A registered symbol, so that another copy of Damper finds the core too. */
const CORE = Symbol.for("damper.core");

/** The parts of a governor that integrations and operators' tools use. */
export interface Core extends Services {
  calls: Calls;
  tools: Tools;
  /** Whether a dev server has reloaded the code that created this governor. */
  isReplaced(): boolean;
}

/** Lets {@linkcode coreOf} find the core from the governor that users hold. */
export function attachCore(governor: object, core: Core): void {
  Object.defineProperty(governor, CORE, { value: core });
}

/** @throws {GovernanceConfigError} If `governor` is not what `govern()` returned. */
export function coreOf(governor: object): Core {
  const core = Object(governor)[CORE];
  if (!core) {
    throw new GovernanceConfigError("Expected a governor: the object that govern() returns.");
  }
  return core;
}
