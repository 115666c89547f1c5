// At the start of a chat's turn, updates the chat's approval requests from the user's last message,
// and from decisions made since the last turn.
import type { ModelMessage } from "ai";
import { answerOwn, withdrawOwn } from "../../approvals/own_answer.ts";
import { asOf, awaitsRequester, isOpen, type RequestRecord } from "../../approvals/request.ts";
import { payloads } from "../../approvals/request_records.ts";
import { endingNotice, noticeFor, type Requests } from "../../approvals/requests.ts";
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

/** What the model must be told about a request that waited for approvers, if anything. */
async function findNews(requests: Requests, request: RequestRecord): Promise<string | undefined> {
  const { state, running, needsTurn } = request;
  // The model ran it, and has its result.
  if (needsTurn && (state === "done" || state === "failed")) return undefined;
  if (state === "done") return noticeFor(request, "completed", noticeWords.completed).message;
  const notice = endingNotice(request);
  // The user is asked for a confirmation when the model makes the call again.
  if (notice?.status !== "confirm" && (state !== "approved" || running)) return notice?.message;
  const { value } = await requests.ledger.records.snapshot(payloads.at(request));
  return noticeFor(request, "repeat", noticeWords.repeat).message +
    noticeWords.particulars(value?.edited, undefined);
}

/** What has become of one wait. */
interface Review {
  ref: string;
  /** Absent once the wait is over. */
  next?: Wait;
  /** A notice for the model. */
  news?: string;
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
  { ref, prompt, told }: Wait,
  { refusals }: ChatState,
  messages: readonly ModelMessage[],
): Promise<Review> {
  const stored = await requests.read(ref);
  const request = stored && asOf(stored, requests.ledger.now());
  if (prompt && request?.state === "expired") return reportUnconfirmed(request, prompt, messages);
  if (!request || (prompt && !isOpen(request))) return { ref };
  if (prompt && awaitsRequester(request)) {
    await withdrawOwn(requests, ref, by, "The user wrote a message and did not confirm.");
    // A "yes" from another tab may have come first.
    const isCancelled = (await requests.read(ref))?.state === "cancelled";
    return isCancelled ? reportUnconfirmed(request, prompt, messages) : { ref };
  }
  // The user confirmed it and a gate then refused it, so the model must not be told to try again.
  if (refusals.some(({ call }) => call === prompt)) return { ref };
  const news = await findNews(requests, request);
  const stage = `${request.state} ${request.revision}`;
  return {
    ref,
    next: request.ended ? undefined : { ref, told: news ? stage : told },
    news: stage === told ? undefined : news,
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
  const added = reviews.flatMap(({ news }) => news ? [{ before, words: news }] : []);
  const refused = reviews.flatMap(({ refusal }) => refusal ?? []);
  const reviewed = new Map(reviews.map(({ ref, next }) => [ref, next ?? []]));
  await chat.update(({ waits, refusals, notices }) => ({
    refusals: [...refusals, ...refused],
    waits: waits.flatMap((wait) => reviewed.get(wait.ref) ?? wait),
    notices: [
      ...notices.filter((old) => !added.some(({ words }) => words === old.words)),
      ...added,
    ],
  }));
  return {
    ...state,
    refusals: [...state.refusals, ...refused],
    notices: [...state.notices, ...added],
  };
}
