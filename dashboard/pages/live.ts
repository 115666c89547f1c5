/**
 * Keeps a live page current by asking for it again and swapping the parts marked `data-live`. It
 * sees only what the page would show, and needs no lasting connection. A page that can no longer be
 * fetched is dimmed, so that an old "verified" is not taken for a present one.
 */
export const LIVE_SCRIPT = `
while (document.body.classList.contains("live")) {
  await new Promise((resolve) => setTimeout(resolve, 2000));
  if (document.hidden) continue;
  const response = await fetch(location.href).catch(() => undefined);
  document.body.classList.toggle("stale", !response?.ok);
  if (!response?.ok) continue;
  const fresh = new DOMParser().parseFromString(await response.text().catch(() => ""), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next || next.innerHTML === part.innerHTML) continue;
    const focused = part.contains(document.activeElement) && document.activeElement.outerHTML;
    part.replaceChildren(...next.childNodes);
    [...part.querySelectorAll("a, button")].find((item) => item.outerHTML === focused)
      ?.focus({ preventScroll: true });
  }
}
`;
