export type { GovernedTool } from "../../core/spec.ts";
