// At the start of a chat's turn, updates the chat's approval requests from the user's last message,
// and from decisions made since the last turn.
import type { ModelMessage } from "ai";
import { answerOwn, withdrawOwn } from "../../approvals/own_answer.ts";
import { asOf, awaitsRequester, isOpen, type RequestRecord } from "../../approvals/request.ts";
import { noticeFor, type Requests } from "../../approvals/requests.ts";
import { digest } from "../../containment/conversations.ts";
import type { ChatState, StoredChat, Wait } from "../../core/chat_state.ts";
import type { TrustedContext } from "../../identity/context.ts";
import { noticeWords } from "../../notice_words.ts";
import { unfinishedWords } from "../../refusals.ts";
import { messageDigest } from "./history.ts";
import { callDigest, findCalls, findResponses, type ShownCall } from "./messages.ts";
import { findNews, needsRepeat } from "./news.ts";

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
    const wait = !approved &&
      waits.find(({ call, isPrompt }) => isPrompt && call === callDigest(toolCall));
    if (!wait) continue;
    await answerOwn(requests, wait.ref, by, {
      id: request.approvalId,
      approve: false,
      revision: 0,
    });
  }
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
function reportUnconfirmed(request: RequestRecord, call: string, isShown: boolean): Review {
  const { ref } = request;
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
  shown: Map<string, ShownCall>,
): Promise<Review> {
  const { ref, call, isPrompt, told } = wait;
  const stored = await requests.read(ref);
  const request = stored && asOf(stored, requests.ledger.now());
  if (!request) return { ref };
  const isShown = shown.has(call);
  if (isPrompt && awaitsRequester(request)) {
    const reason = "The user wrote a message and did not confirm.";
    await withdrawOwn(requests, ref, by, reason, awaitsRequester);
    // A "yes" from another tab may have come first.
    const isCancelled = (await requests.read(ref))?.state === "cancelled";
    return isCancelled ? reportUnconfirmed(request, call, isShown) : { ref };
  }
  if (isPrompt) {
    // If the user confirmed it and it was then refused, the model already knows why.
    if (state.refusals.some((refusal) => refusal.call === call)) return { ref };
    if (request.state === "expired") return reportUnconfirmed(request, call, isShown);
    // The messages show how it ended, unless it ran for another tab or for a lost response.
    const hasRunUnseen = !!request.run && !shown.get(call)?.hasOutput;
    if (!isOpen(request) && !hasRunUnseen) return { ref };
  }
  const isRepeat = needsRepeat(request);
  if (isRepeat && !await requests.leaveToModel(request)) {
    return await review(requests, by, wait, state, shown);
  }
  const news = await findNews(requests, request, isShown);
  const isKnown = !news || digest(news) === told;
  const next = request.ended ? undefined : { ref, call, told: isKnown ? told : digest(news) };
  return { ref, next, news: isKnown ? undefined : news, isRepeat };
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

  const shown = findCalls(messages);
  const reviews = await Promise.all(
    state.waits.map((wait) => review(requests, by, wait, state, shown)),
  );
  if (reviews.every(({ next, news }, i) => next && !news && !state.waits[i].isPrompt)) return state;
  const before = messageDigest(messages, messages.length - 1);
  const added = reviews.flatMap(({ ref, news, isRepeat }) =>
    news ? [{ before, words: news, ...isRepeat && { repeats: ref } }] : []
  );
  const refused = reviews.flatMap(({ refusal }) => refusal ?? []);
  const reviewed = new Map(reviews.map(({ ref, next }) => [ref, next]));
  // The model must read that it should make a call again only for as long as that is true.
  const isOutdated = ({ words, repeats }: ChatState["notices"][number]): boolean =>
    reviews.some(({ ref, news, isRepeat }) => ref === repeats && (news || !isRepeat)) ||
    added.some((one) => one.words === words);
  const update = ({ waits, refusals, notices }: ChatState): ChatState => ({
    refusals: [...refusals, ...refused],
    waits: waits.flatMap((wait) => reviewed.has(wait.ref) ? reviewed.get(wait.ref) ?? [] : wait),
    notices: [...notices.filter((old) => !isOutdated(old)), ...added],
  });
  await chat.update(update);
  return update(state);
}
