import { clearDamaged, listDamaged } from "../../admin.ts";
import { type Command, misuse, textFlag } from "../command.ts";
import { ACT_FLAGS, asAdmin, openGovernor, SOURCE_FLAGS } from "../source.ts";
import { report } from "../terminal.ts";

export const repair: Command = {
  summary: "List the records of state that are damaged, or clear one.",
  usage: "[<id> --by <name>] [flags]",
  flags: { ...SOURCE_FLAGS, ...ACT_FLAGS },
  maxArguments: 1,
  examples: ["damper repair", 'damper repair bGltaXQK… --by ops --reason "a bad disk"'],
  async run(flags, [id], use) {
    const gov = use(await openGovernor(flags));
    if (id) {
      await clearDamaged(gov, id, { by: asAdmin(flags), reason: textFlag(flags, "reason") });
      report(flags, { id }, "Cleared.");
      return 0;
    }
    if (flags.by) throw misuse("Give the id of the record to clear.");
    const damaged = await listDamaged(gov);
    const lines = damaged.flatMap((
      { id, table, parts },
    ) => [[table, ...parts].join("  "), `  ${id}`]);
    report(flags, damaged, lines.length ? lines : "No record is damaged.");
    return 0;
  },
};
