// The two tools that the MCP example offers.
import * as v from "valibot";
import type { GovernedTool, Governor } from "@damper/damper";

export function shopTools(gov: Governor): GovernedTool[] {
  const lookup = gov.tool({
    name: "lookup_order",
    description: "Look up an order.",
    parameters: v.object({ orderId: v.string() }),
    scope: (a) => `order:${a.orderId}`,
    execute: (a) => ({ id: a.orderId, status: "shipped" }),
  });
  const refund = gov.tool({
    name: "refund",
    description: "Refund an order.",
    parameters: v.object({ orderId: v.string(), dollars: v.number() }),
    sideEffect: true,
    scope: (a) => `order:${a.orderId}`,
    approval: (a) =>
      a.dollars > 100 ? "Over $100." : { reason: `Refund $${a.dollars}?`, from: "requester" },
    idempotency: { key: (a) => a.orderId },
    execute: (a) => ({ refunded: a.dollars }),
  });
  return [lookup, refund];
}
