import { GovernanceConfigError } from "../errors.ts";
import { reloadCount } from "../runtime/dev_server.ts";
import type { Limit } from "./budget.ts";

const terms = ({ max, windowMs, key }: Limit<unknown>): string =>
  `${max} in ${windowMs} ms for each ${key ? "key" : "actor"}`;

/**
 * The named budgets of one governor. All limits that share a name must agree on `max`, `windowMs`
 * and whether they have a `key`.
 */
export class SharedBudgets {
  readonly #known = new Map<string, { terms: string; owner: string; reloads: number }>();

  /**
   * Registers the limits of `owner`, a tool or a rule. It throws if a limit disagrees with an
   * earlier limit of the same name.
   */
  add(owner: string, limits: readonly Limit<unknown>[] = []): void {
    const named = limits.filter(({ budget }) => budget !== undefined);
    const reloads = reloadCount();
    for (const [index, limit] of named.entries()) {
      const what = `${owner}: the budget ${JSON.stringify(limit.budget)}`;
      if (named.findIndex(({ budget }) => budget === limit.budget) < index) {
        throw new GovernanceConfigError(`${what} is named twice. Give each limit its own name.`);
      }
      const known = this.#known.get(limit.budget!);
      // Ignore definitions from before the dev server's last reload.
      if (known?.reloads === reloads && known.terms !== terms(limit)) {
        throw new GovernanceConfigError(
          `${what} is ${terms(limit)} here, but ${known.terms} in ${known.owner}.`,
        );
      }
    }
    for (const limit of named) {
      this.#known.set(limit.budget!, { terms: terms(limit), owner, reloads });
    }
  }
}
