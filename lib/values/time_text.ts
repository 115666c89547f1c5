/** Reads a date, or a time in ISO 8601. One with no zone is in UTC, as the log is. Anything else gives `NaN`. */
export function parseTime(text: string): number {
  const [, day, time, zone] = /^(\d{4}-\d\d-\d\d)(T[\d:.]+(Z|[+-]\d\d:\d\d)?)?$/.exec(text) ?? [];
  // V8 would read the 30th of February as a day in March.
  const isRealDay = day && new Date(day).toJSON()?.startsWith(day);
  return isRealDay ? Date.parse(time && !zone ? `${text}Z` : text) : NaN;
}

/** The units of a length of time, the largest first. */
export const TIME_UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
  ["second", 1000],
] as const;

/** A wait in words. It is rounded up, so whoever waits that long has waited enough. */
export function waitText(ms: number): string {
  const [unit, length] = TIME_UNITS.find(([, length]) => ms >= 2 * length) ?? TIME_UNITS[3];
  const count = Math.ceil(ms / length);
  return `${count} ${unit}${count === 1 ? "" : "s"}`;
}
