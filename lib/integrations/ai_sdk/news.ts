// What a chat's model is told about a request that it has waited for.
import { versionKey, versions } from "../../approvals/history.ts";
import { isOpen, RAN_WITHOUT, type RequestRecord } from "../../approvals/request.ts";
import { payloads } from "../../approvals/request_records.ts";
import { endingNotice, noticeFor, repeatNotice, type Requests } from "../../approvals/requests.ts";
import { noticeWords } from "../../notice_words.ts";

/** Whether the model must now make the call again. If the user has to confirm, that asks them. */
export function needsRepeat(request: RequestRecord): boolean {
  return isOpen(request) &&
    (request.state === "approved" || endingNotice(request)?.status === "confirm");
}

/**
 * The notice for a request as it stands, if there is one. `isShown` is false if its call has left
 * the messages, as after a regenerated turn, so that the model could mistake another call for it.
 */
export async function findNews(
  { ledger: { records } }: Requests,
  request: RequestRecord,
  isShown: boolean,
): Promise<string | undefined> {
  if (needsRepeat(request)) {
    const { value } = await records.snapshot(payloads.at(request));
    // Only an edit is quoted. The stored arguments have been through the schema's transforms, so a
    // model that copied them would make a different call.
    const notice = isShown
      ? repeatNotice(request)
      : noticeFor(request, "repeat", noticeWords.offer);
    return notice.message + noticeWords.particulars(value?.edited, undefined);
  }
  const words = describeEnd(request);
  const isEdited = request.revision > 0 && request.state === "done";
  if (!words || (isShown && !isEdited)) return words;
  // The exact arguments were deleted when the request ended, so these are redacted.
  const { value: { args } = {} } = await records.snapshot(versions.at(versionKey(request)));
  return words + (isShown ? noticeWords.particulars(args, undefined) : noticeWords.notShown(args));
}

/** This is said even of a call that the model made itself, because a regenerated turn drops it. */
function describeEnd(request: RequestRecord): string | undefined {
  const { state, running, effect, ended } = request;
  if (ended?.reason === RAN_WITHOUT) return undefined;
  if (state === "done") return noticeFor(request, "completed", noticeWords.completed).message;
  if (state === "approved" && running) {
    return noticeFor(request, "repeat", noticeWords.running).message;
  }
  if (state === "failed" && effect !== "unknown") {
    return noticeFor(request, state, noticeWords.noEffect).message;
  }
  return endingNotice(request)?.message;
}
