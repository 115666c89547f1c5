import { clearDamaged, listDamaged } from "../../admin.ts";
import { type Command, misuse } from "../command.ts";
import { ACT_FLAGS, adminAct, SOURCE_FLAGS } from "../flags.ts";
import { openTargets } from "../targets.ts";

export const repair: Command = {
  summary: "List the records of state that are damaged, or clear one.",
  usage: "[<id> --by <name>] [flags]",
  flags: { ...SOURCE_FLAGS, ...ACT_FLAGS },
  takesArgument: true,
  examples: ["damper repair", 'damper repair bGltaXQK… --by ops --reason "a bad disk"'],
  async run(flags, use, id) {
    const [{ gov }] = await openTargets(flags, use, "appState");
    if (id) {
      await clearDamaged(gov, id, adminAct(flags));
      return { json: { id }, lines: ["Cleared."] };
    }
    if (flags.by) throw misuse("Give the id of the record to clear.");
    const damaged = await listDamaged(gov);
    const lines = damaged.flatMap((one) => [[one.table, ...one.parts].join("  "), `  ${one.id}`]);
    return { json: damaged, lines: lines.length ? lines : ["No record is damaged."] };
  },
};
