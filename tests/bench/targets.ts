// The figures that have a target, gathered from every section.
import { row, table } from "./measure.ts";

const rows: (string | number)[][] = [];

export function target(path: string, value: number, goal: number, bound = "at least"): void {
  const isMet = bound === "at least" ? value >= goal : value <= goal;
  rows.push([
    path,
    Number.isInteger(value) ? `${value}` : value,
    `${bound} ${goal}`,
    isMet ? "yes" : "no",
  ]);
}

export function printTargets(): void {
  if (rows.length) table("Targets", "Path", "Measured", "Target", "Met");
  for (const cells of rows) row(...cells);
}
