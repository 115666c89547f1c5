// deno task bench [section…] [--million] [--service]. It prints Markdown tables.
import { cpus } from "node:os";
import { calls } from "./calls.ts";
import { containment } from "./containment.ts";
import { features, flue } from "./features.ts";
import { mcpProxy } from "./mcp_proxy.ts";
import { inbox } from "./inbox.ts";
import { scratch } from "./measure.ts";
import { million } from "./million.ts";
import { allChains, controls, frameworks } from "./operating.ts";
import { redaction } from "./redaction.ts";
import { remote } from "./remote.ts";
import { chains, node, postgres, replicas } from "./scale.ts";
import { service } from "./service.ts";
import { chatTurns, commands, pages, startup } from "./surfaces.ts";
import { printTargets } from "./targets.ts";
import { traffic } from "./traffic.ts";
import { verification } from "./verification.ts";

const SECTIONS = {
  calls,
  traffic,
  verification,
  remote,
  chains,
  postgres,
  replicas,
  node,
  redaction,
  containment,
  startup,
  features,
  controls,
  flue,
  frameworks,
  mcpProxy,
  chatTurns,
  allChains,
  commands,
  pages,
  inbox,
};

console.log(`Deno ${Deno.version.deno} on ${cpus().length} cores of ${cpus()[0].model}`);
const names = Deno.args.filter((arg) => !arg.startsWith("--"));
try {
  const unknown = names.find((name) => !Object.hasOwn(SECTIONS, name));
  if (unknown) {
    throw new Error(
      `There is no section "${unknown}". There are ${Object.keys(SECTIONS).join(", ")}.`,
    );
  }
  const chosen = Object.entries(SECTIONS).filter(([name]) => !names.length || names.includes(name));
  const long = [million, service].filter(({ name }) => Deno.args.includes(`--${name}`));
  const sections = long.length ? long : chosen.map(([, run]) => run);
  for (const section of sections) await section();
  printTargets();
} finally {
  Deno.removeSync(scratch, { recursive: true });
}
