export { z } from "npm:zod@4.6.7";
export * as zodMini from "npm:zod@4.6.7/mini";
export { z as zod3 } from "npm:zod@4.6.7/v3";
