// The commands of the off switch.
import type { Switch, SwitchSelector } from "../../../mod.ts";
import { findGates, type PublishedTools, publishedTools } from "../../admin.ts";
import { type Command, type Flags, misuse } from "../command.ts";
import { ACT_FLAGS, adminAct, requireActorTenant, SOURCE_FLAGS, textFlag } from "../flags.ts";
import { openTargets, requireEntries } from "../targets.ts";
import { warn } from "../terminal.ts";

const FIELDS = { tool: "tool", tenant: "tenantId", actor: "actorId" } as const;
const FLAGS = {
  ...SOURCE_FLAGS,
  tool: ["<name>", "This tool (default: all)"],
  tenant: ["<id>", "In this tenant (default: all, but --actor needs one). '*' alone is everything"],
  actor: ["<id>", "For this actor (default: all)"],
  ...ACT_FLAGS,
} as const;

function readSelector(flags: Flags): SwitchSelector {
  const given = Object.entries(FIELDS).filter(([flag]) => flags[flag] !== undefined);
  if (!given.length) throw misuse("Give --tool, --tenant or --actor.");
  requireActorTenant(flags);
  return Object.fromEntries(given.map(([flag, field]) => [field, textFlag(flags, flag)]));
}

function describe({ tool, tenantId = "*", actorId }: SwitchSelector): string {
  const where = tenantId === "*" ? "every tenant" : tenantId;
  return `${tool ?? "every tool"}${actorId ? ` for ${actorId}` : ""} in ${where}`;
}

function toLine({ by, at, reason, ...selector }: Switch): string {
  return `  ${describe(selector)}${by ? `, by ${by} at ${at}` : ""}${reason ? `: ${reason}` : ""}`;
}

/** A switch on a misspelt name stops nothing. */
function warnIfUnknown(tool: string, published: PublishedTools): void {
  const { tools, rules } = published;
  if (findGates(published, tool) || !(tools.length + rules.length)) return;
  warn(
    `No governed tool or rule matches ${tool}, so check the spelling. ` +
      `A tool behind the proxy is named mcp__<server>__${tool}.`,
  );
}

function switchCommand(action: "disable" | "enable", summary: string): Command {
  return {
    summary,
    usage: "--by <name> [flags]",
    flags: FLAGS,
    examples: [
      `damper ${action} --tool refund --by ops --reason 'incident 212'`,
      `damper ${action} --tenant acme --actor u-7 --by ops`,
    ],
    async run(flags, use) {
      const [selector, act] = [readSelector(flags), adminAct(flags)];
      const [target] = await openTargets(flags, use, "appState");
      await requireEntries(target);
      const { gov } = target;
      const changed = await gov[action](selector, act);
      const off = await gov.disabled();
      const [state, what] = [action === "disable" ? "off" : "on", describe(selector)];
      if (state === "off" && selector.tool) warnIfUnknown(selector.tool, await publishedTools(gov));
      const unchanged = state === "off"
        ? `That was off already: ${what}.`
        : `Nothing changed. No switch exactly matches ${what}.`;
      const outcome = changed ? `Switched ${state}: ${what}.` : unchanged;
      const stillOff = state === "on" && off.length ? ["Still off:", ...off.map(toLine)] : [];
      return { json: { changed, disabled: off }, lines: [outcome, ...stillOff] };
    },
  };
}

export const disable: Command = switchCommand(
  "disable",
  "Switch off a tool, a tenant or an actor, in every process.",
);

export const enable: Command = switchCommand("enable", "Undo a disable that had the same flags.");

export const disabled: Command = {
  summary: "List what is switched off.",
  usage: "[flags]",
  flags: { ...SOURCE_FLAGS, tenant: ["<id>", "Only the switches that affect this tenant"] },
  examples: ["damper disabled"],
  async run(flags, use) {
    const tenantId = textFlag(flags, "tenant");
    const [{ gov }] = await openTargets(flags, use, "appState");
    // Filter here, because listing for one tenant would hide who set an operator's switch, and why.
    const off = (await gov.disabled())
      .filter((one) => !tenantId || tenantId === "*" || [tenantId, "*"].includes(one.tenantId));
    const heading = off.length ? "Switched off:" : "Nothing is switched off.";
    return { json: off, lines: [heading, ...off.map(toLine)] };
  },
};
