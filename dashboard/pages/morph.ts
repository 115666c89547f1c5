/**
 * Browser code that defines `morph(old, fresh)`, which makes an element equal to one from a newer
 * page. It changes nodes in place, so the browser keeps their focus, selection, scroll position and
 * typed text. Give an `id` to anything that can move among its siblings, such as a row.
 */
export const MORPH_SCRIPT = `
// Nodes of different kinds are never paired, so typed text cannot end up in another form.
const kind = (node) =>
  [node.nodeName, ...["id", "name", "action"].map((name) => node.getAttribute?.(name))].join();

const landmarks = (element) =>
  [...element.querySelectorAll("[id], input:not([type=hidden]), textarea, select, summary")]
    .map((one) => one.matches("summary") ? one.textContent : kind(one));

// Pairs the children that are certainly the same: by id, by what they hold, or by being equal.
function pairChildren(old, fresh) {
  const pairs = new Map(), unpaired = new Set(old.children);
  for (const namesOf of [(one) => one.hasAttribute("id") ? [""] : [], landmarks, (one) => [one.outerHTML]]) {
    const keysOf = (one) => namesOf(one).map((name) => kind(one) + name);
    const byKey = new Map();
    for (const child of unpaired) {
      for (const key of keysOf(child)) byKey.get(key)?.push(child) ?? byKey.set(key, [child]);
    }
    for (const child of [...fresh.children].filter((one) => !pairs.has(one))) {
      const twin = keysOf(child).flatMap((key) => byKey.get(key) ?? []).find((one) => unpaired.has(one));
      if (unpaired.delete(twin)) pairs.set(child, twin);
    }
  }
  return pairs;
}

function morphChildren(old, fresh) {
  const pairs = pairChildren(old, fresh), paired = new Set(pairs.values());
  const unused = new Set(old.childNodes);
  let cursor = old.firstChild;
  // Any other child takes the next old node of its kind, but never looks past a paired one.
  function nextOfKind(child) {
    for (let node = cursor; node && !paired.has(node); node = child.tagName && node.nextSibling) {
      if (kind(node) === kind(child)) return node;
    }
  }
  for (const child of [...fresh.childNodes]) {
    const twin = pairs.get(child) ?? nextOfKind(child);
    const isAhead = twin && cursor &&
      (twin === cursor || cursor.compareDocumentPosition(twin) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (isAhead) cursor = twin.nextSibling;
    else if (twin && old.moveBefore) old.moveBefore(twin, cursor);
    else old.insertBefore(twin ?? child, cursor);
    if (unused.delete(twin)) morph(twin, child);
  }
  for (const node of unused) node.remove();
}

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!old.tagName) return void (old.nodeValue = fresh.nodeValue);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // The reader decides which details are open.
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}
`;
