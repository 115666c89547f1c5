/** What a request to an agent's router is for. */
export interface Route {
  /** The conversation's id. */
  id: string;
  suffix?: string;
  attachment?: string;
  ref?: string;
}

/** A JSON response that must not be cached, and whose content type a browser must not guess. */
export function json(value: unknown, status = 200): Response {
  const headers = { "cache-control": "no-store", "x-content-type-options": "nosniff" };
  return Response.json(value, { status, headers });
}

/** An error response in Flue's own format, so that Flue's client can read it. */
export function refusal(status: number, type: string, message: string): Response {
  return json({ error: { type, message, details: "" } }, status);
}
