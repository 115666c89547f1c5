// An app with its dashboard, and a laptop or a phone that is signed in to it.
import { createDashboard } from "../../dashboard/mod.ts";
import { govern, type GovernOptions } from "../../mod.ts";
import type { Hono } from "../npm/hono.ts";
import { TOKEN } from "../support/dashboard.ts";
import { launch } from "./support.ts";

const DEVICES = {
  laptop: { viewport: { width: 1280, height: 800 } },
  phone: { viewport: { width: 390, height: 800 }, hasTouch: true, isMobile: true },
};

export type Desk = Awaited<ReturnType<typeof openDesk>>;

async function openDesk(device: keyof typeof DEVICES, options: GovernOptions) {
  const gov = govern({ kv: ":memory:", ...options });
  const app = createDashboard<Hono>({ gov, token: TOKEN });
  /** Every request that reached the server. */
  const requests: { method: string; path: string }[] = [];
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, (request) => {
    requests.push({ method: request.method, path: new URL(request.url).pathname });
    return app.fetch(request);
  });
  const origin = `http://127.0.0.1:${server.addr.port}`;
  const browser = await launch();
  const page = await (await browser.newContext(DEVICES[device])).newPage();
  page.setDefaultTimeout(20_000);
  const errors: string[] = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => {
    if (message.text().includes("Content Security Policy")) errors.push(message.text());
  });
  await page.goto(`${origin}/?token=${TOKEN}`);
  return {
    device,
    gov,
    page,
    origin,
    requests,
    open: (path: string) => page.goto(origin + path),
    button: (name: string) => page.getByRole("button", { name, exact: true }),
    see: (text: string | RegExp) => page.getByText(text).first().waitFor(),
    async [Symbol.asyncDispose]() {
      await browser.close();
      await server.shutdown();
      await app.close();
      await gov.close();
      if (errors.length) throw new Error(errors.join("\n"));
    },
  };
}

/** Declares the same test for a laptop and for a phone. */
export function onEachDevice(
  name: string,
  test: (desk: Desk) => Promise<void>,
  options: GovernOptions = {},
): void {
  for (const device of ["laptop", "phone"] as const) {
    Deno.test(
      `${name}, on a ${device}`,
      { sanitizeOps: false, sanitizeResources: false },
      async () => {
        await using desk = await openDesk(device, options);
        await test(desk);
      },
    );
  }
}
