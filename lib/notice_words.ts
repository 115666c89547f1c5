// The wording of Damper's notices, and how to recognise one in a text.

/**
 * What a conversation is told when an approval request ends, or a held idempotency key is settled.
 */
export const noticeWords = {
  call: (tool: string, ref: string): string => `The call to ${tool} (request ${ref})`,
  completed: (call: string): string => `${call} was approved and has run. Do not call it again.`,
  failed: (call: string, problem: string): string =>
    `${call} was approved, but: ${problem}${/[.!?]$/.test(problem) ? "" : "."}`,
  lost: (call: string): string =>
    `${call} was approved and began, and may or may not have taken effect. Do not call it again. Tell the user that a person has to check.`,
  noEffect: (call: string): string =>
    `${call} was approved, but did not complete, and had no effect. Tell the user.`,
  running: (call: string): string => `${call} was approved and is running. Do not call it again.`,
  offer: (call: string): string =>
    `${call} was approved and has not run, but it is no longer in this chat. Do not guess its arguments. Ask the user whether they still want it, and with which details.`,
  notShown: (args: unknown): string =>
    ` That call is no longer in this chat. Its arguments, as the log has them: ${
      JSON.stringify(args)
    }.`,
  rejected: (call: string): string => `${call} was rejected, and has not run. Tell the user.`,
  cancelled: (call: string): string => `${call} was cancelled, and has not run. Tell the user.`,
  unconfirmed: (call: string): string =>
    `${call} was not confirmed by the user. It is cancelled, and has not run.`,
  expired: (call: string): string =>
    `${call} expired before it could run. Tell the user, who may ask again.`,
  endedAfterRestore: (state: "rejected" | "cancelled" | "expired") => (call: string): string =>
    `${call} ${
      state === "expired" ? state : `was ${state}`
    }. The database was restored from a backup, so it may have run before. Do not call it again. Tell the user that a person has to check.`,
  repeat: (isEdited: boolean) => (call: string): string =>
    `${call} was approved. Call it again now, with exactly the ${
      isEdited ? "approver's" : "same"
    } arguments.`,
  confirm: (call: string): string =>
    `${call} was approved, perhaps with other arguments, and now waits for the user to confirm it. Tell the user.`,
  mayHaveRun:
    " It may have taken effect all the same. Do not call it again: a person has to check.",
  settled: (tool: string, key: string, done: boolean): string =>
    `A person has checked the call to ${tool} (${
      JSON.stringify(key)
    }) whose outcome was unknown. ` +
    (done
      ? "It took effect. Do not call it again. Tell the user."
      : "It did not take effect, and may be tried again."),
  fromApprover: (message?: string): string =>
    message ? ` The approver says: ${JSON.stringify(message)}` : "",
  particulars: (edited: unknown, result: unknown): string =>
    (edited === undefined
      ? ""
      : ` An approver changed its arguments, and these count: ${JSON.stringify(edited)}.`) +
    (result === undefined ? "" : ` Its result: ${JSON.stringify(result)}`),
};

/**
 * The words that mark each kind of notice, and containment's reason for holding a call, in letters
 * and digits alone. Old notices stay in chat histories, so add to this pattern when the wording
 * changes, and never take from it.
 */
const NOTICE_MARK =
  /request[0-9a-f]{32,40}(?:was|expired)|apersonhascheckedthecallto|whichyou(?:didnotname|havenotconfirmed)/;

/**
 * Whether a text contains one of Damper's notices, however it was wrapped, quoted or JSON-escaped.
 * A notice can quote a tool's result, so such a text must not vouch for targets. Anyone can write a
 * text that passes this test, so a match is never a reason to trust the text.
 */
export function containsNotice(text: string): boolean {
  const letters = text
    .replace(/\\u([0-9a-f]{4})/gi, (_, code) => String.fromCharCode(parseInt(code, 16)))
    .replace(/\\[nrt]|[^a-zA-Z0-9]/g, "");
  return NOTICE_MARK.test(letters.toLowerCase());
}
