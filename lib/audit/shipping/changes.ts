// Finds the chains that a shipper has to read, without asking each of thousands at every poll.
import type { Connection } from "../../store/connection.ts";
import { MARKERS } from "../../store/group_commit.ts";
import type { ReadBatcher } from "../../store/read_batcher.ts";
import { isChainName } from "../chain_name.ts";
import { findHomes } from "../directory.ts";
import { KvLayout, listChains, parseHead } from "../kv_layout.ts";
import type { Position } from "./cursor_file.ts";

/** The pause between two sweeps for each chain, so that their cost does not grow with the chains. */
const SWEEP_MS_PER_CHAIN = 30;
const HEADS_AT_ONCE = 500;

/**
 * Every commit of a running writer changes its commit marker. So an idle poll reads only the markers,
 * and a busy one also reads the chains' heads, in batches. A sweep reads every chain, and finds what
 * leaves no marker: a process that has ended, an import, or someone who edits the database.
 */
export class Changes {
  readonly #connection: Connection;
  readonly #reads: ReadBatcher;
  #markers?: string;
  #sweepAt = 0;

  constructor(connection: Connection, reads: ReadBatcher) {
    this.#connection = connection;
    this.#reads = reads;
  }

  /** The chains that may differ from `positions`. The first answer has them all. */
  async find(positions: ReadonlyMap<string, Position>): Promise<string[]> {
    const connection = this.#connection;
    // The markers are read first, so that the next poll sees any commit that this one misses.
    const before = this.#markers;
    const markers = (await Array.fromAsync(connection.pages(MARKERS))).flat();
    this.#markers = markers.map(({ version }) => version).join();
    const isSweep = performance.now() >= this.#sweepAt;
    if (!isSweep && this.#markers === before) return [];

    const listed = isSweep
      ? await Array.fromAsync(listChains(connection))
      : [...await findHomes(connection)].flat();
    const chains = [...new Set([...positions.keys(), ...listed])].filter(isChainName);
    if (!isSweep) return await this.#withMovedHeads(chains, positions);
    this.#sweepAt = performance.now() + SWEEP_MS_PER_CHAIN * chains.length;
    return chains;
  }

  async #withMovedHeads(
    chains: string[],
    positions: ReadonlyMap<string, Position>,
  ): Promise<string[]> {
    const moved: string[] = [];
    while (chains.length) {
      await Promise.all(
        chains.splice(0, HEADS_AT_ONCE).map(async (chain) => {
          const [{ value }] = await this.#reads.get([
            new KvLayout(this.#connection, chain).key("head"),
          ]);
          if (value && parseHead(value).hash !== positions.get(chain)?.hash) moved.push(chain);
        }),
      );
    }
    return moved;
  }
}
