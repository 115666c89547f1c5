import { recoverChain } from "../../lib/admin.ts";
import { govern, type GovernOptions, isGovernanceError } from "../../mod.ts";

const by = { actor: { id: "ops", roles: ["admin"] }, tenantId: "*" };

/** One maintenance command. Each uses only the fields that it needs. */
export interface Command {
  name: "erase" | "prune" | "recover" | "adopt-key";
  actorId: string;
  before: number;
  archive: string;
}

/** Runs a command, and gives "done" or the message of its refusal. */
export async function runCommand(options: GovernOptions, command: Command): Promise<string> {
  const { name, actorId, before, archive } = command;
  await using gov = govern({ ...options, ...name === "adopt-key" && { hmacKey: "k" } });
  try {
    if (name === "erase") await gov.erase({ actorId }, { by });
    if (name === "prune") await gov.prune({ before: new Date(before) }, { by, archive });
    if (name === "recover") await recoverChain(gov, { to: "next", by: "ops" });
    if (name === "adopt-key") await gov.audit.adoptKey();
    return "done";
  } catch (error) {
    if (isGovernanceError(error)) return error.message;
    throw error;
  }
}
