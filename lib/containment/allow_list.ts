// The targets that never need confirmation. A pattern is compared with a parsed host, never with text.
import { GovernanceConfigError } from "../errors.ts";
import { isTopLevelDomain, registeredDomain } from "./hosts.ts";
import { hasTopLevelDomain, linksIn } from "./links.ts";
import { parseAddresses, parseHost, parseWebLink, type WebLink } from "./parsing.ts";
import { createMatcher } from "./targets.ts";

/** Path segments that every program takes as part of the link before them. */
const PLAIN_PATH = /^(?:\/[a-z\d](?:[\w~-]|\.(?!\.))*)*(?=$|[/?#])/i;

function refuse(pattern: string, problem: string): never {
  throw new GovernanceConfigError(
    `govern, containment: ${JSON.stringify(pattern)} in "allow" ${problem}`,
  );
}

/** Whether some program could find a second link inside this link, as in `?next=https://…`. */
function holdsAnotherLink({ scheme, host, rest }: WebLink): boolean {
  // Without a scheme, a program that does not know the last label may end the host at an earlier
  // label.
  if (!scheme && hasTopLevelDomain(host.split(".").slice(0, -2).join("."))) return true;
  const tail = scheme ? rest.replace(PLAIN_PATH, "") : rest;
  return !linksIn(tail).next().done;
}

/** The `allow` option of containment. */
export class AllowList {
  /** The patterns as they were given, sorted. */
  readonly patterns: readonly string[];
  readonly #mailDomains = new Set<string>();
  readonly #hosts: string[] = [];
  readonly #isExact: (target: string) => boolean;

  /** Throws if a pattern is malformed, or would allow a domain that anyone can register. */
  constructor(patterns: readonly string[] = []) {
    this.patterns = [...new Set(patterns)].sort();
    const values: string[] = [];
    for (const pattern of this.patterns) {
      const [, star, sign, name = ""] = /^(\*?)([@.])(.*)$/.exec(pattern) ?? [];
      const host = name.endsWith(".") ? undefined : parseHost(name);
      if (pattern === "*") refuse(pattern, 'would allow every target. Use containment: "off".');
      if (star && host) {
        if (!registeredDomain(host)) {
          refuse(pattern, `is too wide: "${name}" is not a domain with one owner.`);
        }
        if (sign === "@") this.#mailDomains.add(host);
        else this.#hosts.push(host);
        continue;
      }
      const lacksStar = host?.includes(".") && isTopLevelDomain(host.split(".").pop()!);
      if (lacksStar || /\*|^\s|\s$/.test(pattern)) {
        refuse(pattern, 'must be an exact value, "*@example.com" or "*.example.com".');
      }
      values.push(pattern);
    }
    this.#isExact = createMatcher({ texts: [], values });
  }

  /** Whether one address, link or other value is allowed. */
  has(target: string): boolean {
    if (!this.patterns.length) return false;
    if (this.#isExact(target)) return true;
    const addresses = parseAddresses(target);
    if (addresses) return addresses.every((one) => this.#mailDomains.has(one.split("@")[1]));
    const link = parseWebLink(target);
    // A tool that takes paths could follow `..` out of a folder that is named like the host.
    if (!link || (!link.scheme && link.rest.includes(".."))) return false;
    return this.#hasHost(link.host) && !holdsAnotherLink(link);
  }

  /** A subdomain that a stranger can register, such as a bucket under amazonaws.com, is not allowed. */
  #hasHost(host: string): boolean {
    return this.#hosts.some((domain) =>
      `.${host}`.endsWith(`.${domain}`) && registeredDomain(host) === registeredDomain(domain)
    );
  }
}
