// At the start of a chat's turn, updates the chat's approval requests from the user's last message,
// and from decisions made since the last turn.
import type { ModelMessage } from "ai";
import { versionKey, versions } from "../../approvals/history.ts";
import { answerOwn, withdrawOwn } from "../../approvals/own_answer.ts";
import { asOf, awaitsRequester, isOpen, type RequestRecord } from "../../approvals/request.ts";
import { payloads } from "../../approvals/request_records.ts";
import { endingNotice, noticeFor, repeatNotice, type Requests } from "../../approvals/requests.ts";
import type { ChatState, StoredChat, Wait } from "../../core/chat_state.ts";
import type { TrustedContext } from "../../identity/context.ts";
import { noticeWords, unfinishedWords } from "../../refusals.ts";
import { messageDigest } from "./history.ts";
import { callDigest, findResponses, partsOf } from "./messages.ts";

/**
 * Records each confirmation that the user has declined since the model last spoke. The SDK does not
 * tell tools about a decline.
 */
async function recordDeclines(
  requests: Requests,
  by: TrustedContext,
  waits: Wait[],
  messages: readonly ModelMessage[],
): Promise<void> {
  const since = messages.findLastIndex(({ role }) => role === "assistant") + 1;
  for (const { approved, request, toolCall } of findResponses(messages, since)) {
    const wait = !approved && waits.find(({ prompt }) => prompt === callDigest(toolCall));
    if (!wait) continue;
    await answerOwn(requests, wait.ref, by, {
      id: request.approvalId,
      approve: false,
      revision: 0,
    });
  }
}

/** Whether the model must now make the call again. If the user has to confirm, that asks them. */
function needsRepeat(request: RequestRecord): boolean {
  return isOpen(request) &&
    (request.state === "approved" || endingNotice(request)?.status === "confirm");
}

/** What the model must be told about a request that waited for approvers, if anything. */
async function findNews({ ledger }: Requests, request: RequestRecord): Promise<string | undefined> {
  const { state, effect, revision } = request;
  if (needsRepeat(request)) {
    const { value } = await ledger.records.snapshot(payloads.at(request));
    return repeatNotice(request).message + noticeWords.particulars(value?.edited, undefined);
  }
  if (state === "failed" && effect !== "unknown") {
    return noticeFor(request, state, (call) => noticeWords.failed(call, "it failed")).message;
  }
  if (state !== "done") return endingNotice(request)?.message;
  // This is said even of a call that the model made itself, because a regenerated turn drops it.
  const edit = revision
    ? await ledger.records.snapshot(versions.at(versionKey(request)))
    : undefined;
  return noticeFor(request, "completed", noticeWords.completed).message +
    noticeWords.particulars(edit?.value?.args, undefined);
}

/** What has become of one wait. */
interface Review {
  ref: string;
  /** Absent once the wait is over. */
  next?: Wait;
  /** A notice for the model. */
  news?: string;
  /** The notice tells the model to make the call again. */
  isRepeat?: boolean;
  /** The result of a call that is still in the messages, and will never run. */
  refusal?: ChatState["refusals"][number];
}

/**
 * Tells the model that the user did not confirm a call: as the call's result, or as a notice if the
 * SDK has dropped the call from the messages.
 */
function reportUnconfirmed(
  request: RequestRecord,
  call: string,
  messages: readonly ModelMessage[],
): Review {
  const { ref } = request;
  const isShown = messages.flatMap(partsOf)
    .some((part) => part.type === "tool-call" && callDigest(part) === call);
  return isShown
    ? { ref, refusal: { call, words: unfinishedWords.none } }
    : { ref, news: noticeFor(request, "cancelled", noticeWords.unconfirmed).message };
}

/** Brings one wait up to date, now that the user has typed. */
async function review(
  requests: Requests,
  by: TrustedContext,
  wait: Wait,
  state: ChatState,
  messages: readonly ModelMessage[],
): Promise<Review> {
  const { ref, prompt, told } = wait;
  const stored = await requests.read(ref);
  const request = stored && asOf(stored, requests.ledger.now());
  if (!request) return { ref };
  if (prompt && awaitsRequester(request)) {
    const reason = "The user wrote a message and did not confirm.";
    await withdrawOwn(requests, ref, by, reason, awaitsRequester);
    // A "yes" from another tab may have come first.
    const isCancelled = (await requests.read(ref))?.state === "cancelled";
    return isCancelled ? reportUnconfirmed(request, prompt, messages) : { ref };
  }
  // If the user confirmed it and it was then refused, the model already knows why.
  if (state.refusals.some(({ call }) => call === prompt)) return { ref };
  if (prompt && request.state === "expired") return reportUnconfirmed(request, prompt, messages);
  const wasRepeated = state.notices.some(({ repeats }) => repeats === ref);
  if (prompt && !isOpen(request) && !wasRepeated) return { ref };
  const isRepeat = needsRepeat(request);
  if (isRepeat && !await requests.leaveToModel(request)) {
    return await review(requests, by, wait, state, messages);
  }
  const news = await findNews(requests, request);
  const stage = `${request.state} ${request.revision}`;
  return {
    ref,
    next: request.ended ? undefined : { ref, told: news ? stage : told },
    news: stage === told ? undefined : news,
    isRepeat,
  };
}

/**
 * Records declines, cancels the prompts that the user ignored, and adds a notice for each decision.
 */
export async function startTurn(
  requests: Requests,
  by: TrustedContext,
  chat: StoredChat,
  messages: readonly ModelMessage[],
): Promise<ChatState> {
  const state = await chat.read();
  if (!state.waits.length) return state;
  await recordDeclines(requests, by, state.waits, messages);
  if (messages.at(-1)?.role !== "user") return state;

  const reviews = await Promise.all(
    state.waits.map((wait) => review(requests, by, wait, state, messages)),
  );
  if (reviews.every(({ next, news }, i) => next && !news && !state.waits[i].prompt)) return state;
  const before = messageDigest(messages, messages.length - 1);
  const added = reviews.flatMap(({ ref, news, isRepeat }) =>
    news ? [{ before, words: news, ...isRepeat && { repeats: ref } }] : []
  );
  const refused = reviews.flatMap(({ refusal }) => refusal ?? []);
  const reviewed = new Map(reviews.map(({ ref, next }) => [ref, next]));
  // Once a wait is over, the model must no longer read that it should make the call again.
  const isOutdated = ({ words, repeats }: ChatState["notices"][number]): boolean =>
    (reviewed.has(repeats!) && !reviewed.get(repeats!)) || added.some((one) => one.words === words);
  const update = ({ waits, refusals, notices }: ChatState): ChatState => ({
    refusals: [...refusals, ...refused],
    waits: waits.flatMap((wait) => reviewed.has(wait.ref) ? reviewed.get(wait.ref) ?? [] : wait),
    notices: [...notices.filter((old) => !isOutdated(old)), ...added],
  });
  await chat.update(update);
  return update(state);
}
