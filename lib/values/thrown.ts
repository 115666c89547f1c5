/** The message of anything that can be thrown. It never throws, and never walks an object. */
export function errorMessage(thrown: unknown): string {
  try {
    if (Object(thrown) !== thrown) return String(thrown);
    const { message } = thrown as { message?: unknown };
    if (typeof message === "string") return message;
  } catch {
    // A getter threw.
  }
  return "A value with no message was thrown.";
}

/** The code of a system error, such as `ENOENT`. */
export function errorCode(thrown: unknown): unknown {
  return (thrown as { code?: unknown } | undefined)?.code;
}

/** A text without the password of any URL in it. */
export function withoutPasswords(text: string): string {
  return text.replace(/(:\/\/[^\s:/]*:)\S*@/g, "$1…@").replace(/([?&]password=)[^\s&]*/g, "$1…");
}
