export { linkifyit } from "npm:linkify-it@6.1.3";
export { find as findWithLinkifyjs } from "npm:linkifyjs@4.4.0";
