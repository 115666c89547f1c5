// The dashboard as it is deployed: behind HTTPS, on a remote store, with the writer in another process.
import { assertEquals } from "@std/assert";
import { tempDir } from "../support/basics.ts";
import { tamper, TOKEN } from "../support/dashboard.ts";
import { serveKv } from "../support/kv_server.ts";
import { program, serve } from "../support/process.ts";
import { inspect, launch } from "./support.ts";

/** Ends TLS, and passes each request on. */
async function httpsProxy(folder: string, target: string) {
  const args = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    .split(" ");
  await new Deno.Command("openssl", { args, cwd: folder }).output();
  const [key, cert] = ["key", "cert"].map((name) => Deno.readTextFileSync(`${folder}/${name}.pem`));
  return Deno.serve({
    hostname: "127.0.0.1",
    port: 0,
    key,
    cert,
    onListen() {},
    onError: () => new Response("", { status: 502 }),
  }, async (request) => {
    const { pathname, search } = new URL(request.url);
    const headers = new Headers([...request.headers, ["x-forwarded-proto", "https"]]);
    const body = request.method === "POST" ? await request.arrayBuffer() : undefined;
    return await fetch(new URL(pathname + search, target), {
      method: request.method,
      headers,
      body,
      redirect: "manual",
    });
  });
}

Deno.test("behind HTTPS: sign in, live rows, a stopped server, a forgery, and sign out", {
  sanitizeOps: false,
  sanitizeResources: false,
}, async () => {
  using dir = tempDir();
  await using store = serveKv();
  const write = (prefix: string) =>
    program("calls", { options: { kv: store.url }, prefix, calls: 3, callers: 1 });
  await write("a-");
  await using server = await serve("dashboard/main.ts", ["--kv", store.url, "--port", "0"], {
    env: { DAMPER_DASHBOARD_TOKEN: TOKEN },
  });
  await using proxy = await httpsProxy(dir.path, server.url);
  await using browser = await launch();
  const context = await browser.newContext({ ignoreHTTPSErrors: true });
  const page = await context.newPage();
  const origin = `https://127.0.0.1:${proxy.addr.port}`;
  const see = (text: string) => page.getByText(text).first().waitFor();
  const rows = page.locator("tbody tr");

  await page.goto(`${origin}/calls?actor=alice`);
  await page.getByLabel("Token").fill(TOKEN);
  await page.getByRole("button", { name: "Sign in" }).click();
  await rows.nth(2).waitFor();
  const cookies = await context.cookies();
  assertEquals([page.url(), await rows.count(), cookies[0].secure], [
    `${origin}/calls?actor=alice`,
    3,
    true,
  ]);
  await page.getByText("More filters").click();
  await inspect(page, "calls");

  await write("b-");
  await rows.nth(5).waitFor();

  Deno.kill(server.pid, "SIGSTOP");
  await see("This page is stale. The server does not answer. It shows how things were at 20");
  await inspect(page, "stale");
  Deno.kill(server.pid, "SIGCONT");
  await page.getByText("This page is stale").waitFor({ state: "hidden" });

  const other = await context.newPage();
  await other.goto(`${origin}/calls/0`);
  await inspect(other, "call");
  using kv = await Deno.openKv(store.url);
  await tamper(kv, 7, '"outcome":"success"', '"outcome":"error"');
  await page.reload();
  await see("Fails its check");
  await inspect(page, "forged");
  await other.getByText("The chain is broken.").waitFor();

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByLabel("Token").waitFor();
  await context.addCookies(cookies);
  await other.getByText("You are signed out.").waitFor();
  assertEquals((await page.goto(origin))!.status(), 401);
});
