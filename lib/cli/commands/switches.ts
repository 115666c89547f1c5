// The commands of the off switch.
import type { Switch, SwitchSelector } from "../../../mod.ts";
import { publishedTools } from "../../admin.ts";
import { type Command, type Flags, misuse, textFlag } from "../command.ts";
import { ACT_FLAGS, asAdmin, openGovernor, requireEntries, SOURCE_FLAGS } from "../source.ts";
import { report, warn } from "../terminal.ts";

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
  if (flags.actor && !flags.tenant) {
    throw misuse(
      "An actor's id means one person only in a tenant. Give --tenant, or --tenant '*' for all.",
    );
  }
  return Object.fromEntries(given.map(([flag, field]) => [field, textFlag(flags, flag)]));
}

function describe({ tool, tenantId = "*", actorId }: SwitchSelector): string {
  return `${tool ?? "every tool"}${actorId ? ` for ${actorId}` : ""} in ${
    tenantId === "*" ? "every tenant" : tenantId
  }`;
}

const toLine = (one: Switch): string =>
  `  ${describe(one)}${one.by ? `, by ${one.by} at ${one.at}` : ""}${
    one.reason ? `: ${one.reason}` : ""
  }`;

function switchCommand(action: "disable" | "enable", summary: string): Command {
  return {
    summary,
    usage: "--by <name> [flags]",
    flags: FLAGS,
    maxArguments: 0,
    examples: [
      `damper ${action} --tool refund --by ops --reason 'incident 212'`,
      `damper ${action} --tenant acme --actor u-7 --by ops`,
    ],
    async run(flags, _, use) {
      const [selector, by] = [readSelector(flags), asAdmin(flags)];
      const gov = use(await openGovernor(flags));
      await requireEntries(gov);
      const changed = await gov[action](selector, { by, reason: textFlag(flags, "reason") });
      const off = await gov.disabled();
      const [state, what] = [action === "disable" ? "off" : "on", describe(selector)];
      const known = (await publishedTools(gov)).tools.map(({ name }) => name);
      if (state === "off" && selector.tool && known.length && !known.includes(selector.tool)) {
        warn(
          `No governed tool is named ${selector.tool}. Check the spelling, unless a rule covers it.`,
        );
      }
      report(
        flags,
        { changed, disabled: off },
        changed
          ? `Switched ${state}: ${what}.`
          : state === "off"
          ? `That was off already: ${what}.`
          : `Nothing changed. No switch is exactly for ${what}.`,
        state === "on" && off.length ? ["Still off:", ...off.map(toLine)] : [],
      );
      return 0;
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
  flags: { kv: FLAGS.kv, tenant: ["<id>", "Only what bears on this tenant"] },
  maxArguments: 0,
  examples: ["damper disabled"],
  async run(flags, _, use) {
    const tenantId = textFlag(flags, "tenant");
    const off = await use(await openGovernor(flags)).disabled(tenantId ? { tenantId } : {});
    report(flags, off, off.length ? "Switched off:" : "Nothing is switched off.", off.map(toLine));
    return 0;
  },
};
