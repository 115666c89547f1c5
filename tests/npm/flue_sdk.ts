export { createFlueClient } from "npm:@flue/sdk@2.3.0";
