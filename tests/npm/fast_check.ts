export * as fc from "npm:fast-check@5.0.1";
