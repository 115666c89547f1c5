export { default as axe } from "npm:axe-core@4.14.1";
export { chromium, type Page } from "npm:playwright-core@1.66.1";
