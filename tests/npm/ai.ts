export { MockLanguageModelV4 } from "npm:ai@7.1.21/test";
