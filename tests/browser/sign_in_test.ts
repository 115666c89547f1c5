import { assertEquals } from "@std/assert";
import { createDashboard } from "../../dashboard/mod.ts";
import { Hono } from "../npm/hono.ts";
import { TOKEN } from "../support/dashboard.ts";
import { onEachDevice } from "./desk.ts";

onEachDevice("signing in leads to the page that was asked for", async (desk) => {
  const { page, origin } = desk;
  for (const path of ["/tools?budget=caf%C3%A9", "/?x=1"]) {
    await page.context().clearCookies();
    await desk.open(path);
    for (const token of ["a typo", TOKEN]) {
      await page.getByLabel("Token").fill(token);
      await Promise.all([page.waitForEvent("load"), desk.button("Sign in").click()]);
    }
    assertEquals(page.url(), origin + path);
  }
});

onEachDevice(
  "dashboards on other ports and paths of one host keep their own sessions",
  async (desk) => {
    const { page, gov } = desk;
    await using atRoot = createDashboard<Hono>({ gov, token: TOKEN });
    await using mounted = createDashboard<Hono>({ gov, token: "another token" });
    const app = new Hono().route("/audit", mounted).route("/", atRoot);
    await using server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, app.fetch);
    const other = `http://127.0.0.1:${server.addr.port}`;
    const status = async (url: string) => (await page.goto(`${url}/tools`))!.status();
    const statuses = async () => ({
      first: await status(desk.origin),
      mounted: await status(`${other}/audit`),
      otherPort: await status(other),
    });
    await page.goto(`${other}/audit?token=another token`);
    await page.goto(`${other}/?token=${TOKEN}`);
    assertEquals(await statuses(), { first: 200, mounted: 200, otherPort: 200 });
    await desk.button("Sign out").click();
    await page.getByLabel("Token").waitFor();
    assertEquals(await statuses(), { first: 200, mounted: 200, otherPort: 401 });
  },
);
