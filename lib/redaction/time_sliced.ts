// Masking a large value without holding the event loop.
import { setImmediate } from "node:timers/promises";
import type { Json } from "../values/json.ts";
import { MAX_ARGUMENT_BYTES } from "../values/plain.ts";
import { PLACEHOLDER, textMasker } from "./detector.ts";
import { SECRET_MANIFEST } from "./kubernetes.ts";
import type { Masker } from "./masker.ts";

/** The length of the pieces that a long text is masked in. */
const PIECE = 16_384;
/** How much is looked at on each side of a cut. */
const MARGIN = 2048;
/** A text that cannot be cut anywhere in this length is masked in one go, if it could be an argument. */
const MAX_PIECE = 16 * PIECE;
const SLICE_MS = 5;
/** A Secret's `kind` can be any distance from its values, so they are masked before a text is cut. */
const maskManifests = textMasker([SECRET_MANIFEST]);

/** As `masker.json(value)`, but other work gets its turn every few milliseconds. */
export async function maskInSlices(masker: Masker, value: Json): Promise<Json> {
  // The first walk only finds out which texts are to be searched.
  const masked = new Map<string, string>();
  masker.json(value, (text) => (masked.set(text, PLACEHOLDER), text));
  let since = -Infinity;
  for (const text of masked.keys()) {
    let result = "";
    for (const piece of maskPieces(masker.text, text)) {
      result += piece;
      if (performance.now() - since < SLICE_MS) continue;
      await setImmediate();
      since = performance.now();
    }
    masked.set(text, result);
  }
  await setImmediate();
  return masker.json(value, (text) => masked.get(text) ?? masker.text(text));
}

/** Cuts only where that changes no mask, so that no secret is cut in two. */
function* maskPieces(mask: (text: string) => string, text: string): Generator<string> {
  if (text.length > PIECE && text.includes("ata")) text = maskManifests(text);
  let start = 0;
  for (let end = PIECE; end + MARGIN < text.length; end += PIECE) {
    // After a line break or a space, if there is one near.
    const near = text.slice(end, end + MARGIN);
    const cut = end + (near.indexOf("\n") + 1 || near.indexOf(" ") + 1);
    const [left, right] = [text.slice(cut - MARGIN, cut), text.slice(cut, cut + MARGIN)];
    const piece = mask(left) + mask(right) === mask(left + right)
      ? mask(text.slice(start, cut))
      : PLACEHOLDER;
    // A mask that reaches the cut may go on past it, and so may a private key.
    const isInKey = piece.lastIndexOf("-----BEGIN") > piece.lastIndexOf("-----END");
    if (!piece.endsWith(PLACEHOLDER) && !isInKey) {
      yield piece;
      start = cut;
    } else if (cut - start <= MAX_PIECE) yield "";
    else if (text.length <= MAX_ARGUMENT_BYTES) break;
    else return yield PLACEHOLDER;
  }
  yield mask(text.slice(start));
}
