export { MockLanguageModelV4, simulateReadableStream } from "npm:ai@^7.1.0/test";
