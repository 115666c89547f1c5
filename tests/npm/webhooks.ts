export { default as webhooks } from "npm:@octokit/webhooks-examples@7.6.1/api.github.com/index.json" with { type: "json" };
