// Containment's rule: after untrusted text, a call runs without confirmation only if all its
// targets are vouched for. The rule never searches the untrusted text, because a model can spell a
// value in another way.
import { clip, type Json } from "../values/json.ts";
import type { AllowList } from "./allow_list.ts";
import type { ConversationState } from "./conversations.ts";
import { findLinks, TOO_DEEP } from "./links.ts";
import { parseAddresses } from "./parsing.ts";
import { createMatcher } from "./targets.ts";
import { MAX_UNCONFIRMED, readingsOf, targetDigest } from "./unconfirmed.ts";

/**
 * A confirmation prompt lists at most this many targets, and confirming it vouches only for those.
 */
const MAX_NAMED = 5;
const MAX_NAMED_LENGTH = 300;

/** What a call reaches. */
export interface Reach {
  sideEffect: boolean;
  /** The values from the tool's `targets`. It is unset if the tool has no `targets`. */
  declared?: unknown[] | "none";
  args: Json | undefined;
}

/** Why a call must be confirmed. */
export interface Hold {
  /** The explanation that the user reads. */
  reason: string;
  /** The targets that the reason names in full. */
  targets: string[];
  /** The digests of the targets that the user is asked about for the first time. */
  newDigests: string[];
}

/** Flattens the answer of `targets` or `vouches` into a list, with numbers and URLs as text. */
export function toList(answer: unknown): unknown[] {
  // A Set's iterator also visits what is added on the way, and visits a cycle only once.
  const [items, values] = [new Set([answer]), [] as unknown[]];
  for (const item of items) {
    if (Array.isArray(item) || item instanceof Set) item.forEach((part) => items.add(part));
    else if (typeof item === "number" || typeof item === "bigint" || item instanceof URL) {
      values.push(String(item));
    } else if ((item ?? "") !== "") values.push(item);
  }
  return values;
}

/** Says why a call must be confirmed, if it must. Without a conversation, `state` is unset. */
export function judge(
  { sideEffect, declared, args }: Reach,
  state: ConversationState | undefined,
  allow: AllowList,
): Hold | undefined {
  if ((state && !state.exposure) || (!sideEffect && !declared)) return undefined;
  const named = Array.isArray(declared) ? declared : [];
  const records = [state?.unclaimed, state?.vouched].filter((record) => !!record);
  const { digests = [], isIncomplete } = state?.unconfirmed ?? {};
  const isVouched = createMatcher({
    texts: isIncomplete
      ? []
      : records.flatMap(({ texts, messages = [] }) => [...texts, ...messages]),
    values: records.flatMap((record) => record.values),
  });
  const asked = new Set(digests);
  const wasAsked = (target: unknown): boolean =>
    asked.size > 0 && typeof target === "string" &&
    readingsOf(target).some((reading) => asked.has(targetDigest(reading)));
  const isKnown = (target: string): boolean =>
    allow.has(target) || (isVouched(target) && !wasAsked(target));
  const unvouched: unknown[] = [];
  const newDigests = new Set<string>();
  for (const target of new Set([...named, ...findLinks(args)])) {
    const mayRun = typeof target === "string" &&
      (isKnown(target) || parseAddresses(target)?.every(isKnown));
    if (mayRun) continue;
    unvouched.push(target);
    for (const reading of typeof target === "string" ? readingsOf(target) : []) {
      if (newDigests.size > MAX_UNCONFIRMED) break;
      const digest = targetDigest(reading);
      if (!asked.has(digest) && !isKnown(reading)) newDigests.add(digest);
    }
    if (newDigests.size > MAX_UNCONFIRMED && unvouched.length > MAX_NAMED) break;
  }
  const hasUnknownReach = sideEffect && (!state || (declared !== "none" && !named.length));
  if (!unvouched.length && !hasUnknownReach) return undefined;

  const shown = unvouched.slice(0, MAX_NAMED);
  const list = shown.map((target) =>
    typeof target === "string"
      ? JSON.stringify(clip(target, MAX_NAMED_LENGTH))
      : target === TOO_DEEP
      ? "something that is nested too deeply to check"
      : "a value that is not text"
  );
  const what = list.length
    ? `This call reaches ${list.join(", ")}${
      unvouched.length > MAX_NAMED ? " and more" : ""
    }, which you ${isIncomplete || shown.some(wasAsked) ? "have not confirmed" : "did not name"}.`
    : "Nothing shows that you asked for what this call does.";
  const after = state
    ? `It comes after text from ${state.exposure!.source}, which an outsider may have written.`
    : "It is in no conversation, so what came before it is not known.";
  const targets = shown.filter((target): target is string =>
    typeof target === "string" && target.length <= MAX_NAMED_LENGTH
  );
  return { reason: `${what} ${after}`, targets, newDigests: [...newDigests] };
}
