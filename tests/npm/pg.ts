// @ts-types="npm:@types/pg@8.23.1"
export { default, Pool } from "npm:pg@8.23.1";
