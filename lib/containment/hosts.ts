// What the Public Suffix List says about a host.
import { getDomain, parse } from "tldts";

/** No registry sells these, but they can resolve on a private network. */
const PRIVATE_ENDING = /^(?:example|internal|lan|local|localhost)$/;

/** Whether `label` is a real top-level domain, or one that private networks use. */
export function isTopLevelDomain(label: string): boolean {
  const name = label.toLowerCase();
  // South Africa's domain is listed only by its second levels, such as co.za.
  return PRIVATE_ENDING.test(name) || !!parse(`a.co.${name}`, { extractHostname: false }).isIcann;
}

/**
 * The part of a host that one owner has registered, such as `example.co.uk` or `kim.github.io`.
 * It is `null` for an IP address, and for a suffix under which anyone can register.
 */
export function registeredDomain(host: string): string | null {
  return getDomain(host, { allowPrivateDomains: true });
}
