/** Control characters, direction overrides, and whatever else is not seen or looks like a space. */
const INVISIBLE =
  /(?![ -~])[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}\u{16fe4}\u{13441}\u{13442}]/gu;

/**
 * Writes invisible characters as JSON escapes, so that text cannot control the terminal or page
 * that shows it.
 */
export function visible(text: string): string {
  return text.replace(INVISIBLE, (found) =>
    found.split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""));
}

/** JSON that parses to the same value, and holds no invisible character but its own line breaks. */
export function visibleJson(value: unknown, indent?: number): string {
  return (JSON.stringify(value, null, indent) ?? "").split("\n").map(visible).join("\n");
}
