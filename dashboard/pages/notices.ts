import { html } from "hono/html";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { Authenticator } from "../auth.ts";
import type { Visit } from "../site.ts";
import { page } from "./layout.ts";
import { here, type Html, presentPath, text } from "./parts.ts";

const isApi = (c: Visit): boolean => c.req.path.startsWith("/api/");

/** Says what went wrong, as a page or as JSON. */
export async function problemPage(
  c: Visit,
  status: ContentfulStatusCode,
  message: string,
): Promise<Response> {
  if (isApi(c)) return c.json({ error: message }, status);
  const title = status === 404
    ? "Not found"
    : status === 410
    ? "Pruned"
    : status < 500
    ? "That cannot be done"
    : "Something is wrong";
  const body = html`
    <section class="card narrow">
      <h1>${title}</h1>
      <p>${text(message, 600)}</p>
      <a class="button" href="${c.var.base || "/"}">Back to the dashboard</a>
    </section>
  `;
  return await page(c, title, body, { status });
}

/** Takes the place of a page that needs an HMAC key which the dashboard lacks. */
export function encryptedPage(c: Visit): Promise<Response> {
  const [title, subject] = /^\/(?:approvals|claims)/.test(c.req.path)
    ? ["Approvals", "The inbox"]
    : ["Encrypted", "What this page shows"];
  const words = `${subject} is encrypted. Start this dashboard with the app's DAMPER_HMAC_KEY.`;
  return page(
    c,
    title,
    html`
      <h1>${title}</h1>
      <p class="card soft">${words}</p>
    `,
  );
}

const NOWHERE = "http://dashboard.invalid";
/** The end of a path that takes only a POST. What comes before it is the page that has the form. */
const FORM_ACTION =
  /\/(?:edit|proof|disable|enable)$|^\/(?:login|logout|verify|reveal|withhold|export\/log)$/;

/** The page to come back to after a form: the one that it names or was on, and never one outside. */
export async function returnPath(c: Visit, byUrlAlone = false): Promise<string> {
  const named = c.req.method === "POST" && !byUrlAlone &&
    await c.req.parseBody().then(({ from }) => from);
  const asked = typeof named === "string" ? named : presentPath(c);
  // Parsing resolves dots, backslashes and control characters as a browser would.
  const url = asked.startsWith("/") && URL.parse(asked, NOWHERE);
  if (!url || url.origin !== NOWHERE) return "";
  if (url.pathname.startsWith("//")) return "";
  const path = url.pathname.replace(FORM_ACTION, "").replace(/\/$/, "");
  return (path || (c.var.base ? "" : "/")) + url.search;
}

/** The answer to anyone who is not let in. It shows nothing of the chain. */
export async function loginPage(
  c: Visit,
  auth: Authenticator,
  problem?: string,
): Promise<Response> {
  c.header("www-authenticate", "Bearer");
  if (isApi(c)) return await problemPage(c, 401, "Sign in first.");
  // The body of a form from someone unknown may be of any size, and is not read.
  const path = await returnPath(c, c.req.path !== "/login");
  const url = auth.loginUrl?.(c.var.base + path || "/");
  if (c.req.method === "POST") {
    problem ??= "You were signed out, so nothing was decided or done. Sign in, and do it again.";
  }
  const tokenForm = html`
    <form class="stack" method="post" action="${c.var.base}/login">
      <p class="soft">Open the link that the server printed, or enter its token.</p>
      ${here(c, path)}
      <label>Token <input name="token" type="password" autocomplete="current-password" required></label>
      <button class="primary">Sign in</button>
    </form>
  `;
  const body = html`
    <section class="card narrow">
      <h1>Sign in</h1>
      ${problem ? html`<p class="callout refused" role="alert">${problem}</p>` : ""}
      ${url ? html`<a class="button" href="${url}">Go to the sign-in page</a>` : ""}
      ${auth.takesToken
        ? tokenForm
        : url
        ? ""
        : html`<p>Sign in to the application, and open this page again.</p>`}
    </section>
  `;
  return await page(c, "Sign in", body, { status: 401 });
}

const FIRST_CALL = `import * as v from "valibot";
import { govern } from "@damper/damper";

const gov = govern();
const ping = gov.tool({
  name: "ping",
  description: "Says pong.",
  parameters: v.object({}),
  execute: () => "pong",
});
const me = { actor: { id: "me", roles: [] }, tenantId: "acme" };
await gov.run(me, () => gov.call(ping, {}));`;

const ELSEWHERE = `deno task dashboard --kv path/to/damper.db
deno task dashboard --chain another-chain
deno task dashboard --file audit.jsonl`;

/** What an empty chain shows. */
export function firstSteps(name: string): Html {
  return html`
    <div>
      <h1>No entries yet</h1>
      <p
        class="soft">The chain “${text(
          name,
        )}” is empty. This page changes when the first call is recorded.</p>
    </div>
    <div class="split">
      <section class="card">
        <h2>Write the first entry</h2>
        <p>Run this from the folder that the dashboard was started in.</p>
        <pre>${FIRST_CALL}</pre>
      </section>
      <section class="card">
        <h2>Or look somewhere else</h2>
        <p>Name another database, another chain or a JSONL file.</p>
        <pre>${ELSEWHERE}</pre>
      </section>
    </div>
  `;
}
