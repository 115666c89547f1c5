import type { Chains } from "../identity/chains.ts";
import type { Identity } from "../identity/identity.ts";
import type { Switches } from "../limits/switches.ts";
import type { Call } from "./call.ts";
import type { ApprovalSettings } from "./gates/approval_gate.ts";
import type { Containment } from "./gates/containment_gate.ts";
import type { RbacAdapter } from "./gates/roles.ts";
import type { Outcomes } from "./outcomes.ts";
import type { ToolSettings } from "./tools/tool.ts";

/** What the steps of every call share. */
export interface Services extends ToolSettings {
  chains: Chains;
  identity: Identity;
  rbac: RbacAdapter;
  approval: ApprovalSettings;
  containment?: Containment;
  switches: Switches;
  outcomes: Outcomes;
  /** The calls that are under way in this process, by id. */
  running: Map<string, Call>;
}
