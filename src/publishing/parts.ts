import type { Engine } from '../engine.js';
import type { Catalog } from '../queues/catalog.js';
import { contends, type Publication } from '../store/records.js';
import type { Batch } from './batch.js';
import { route, wakeFor } from './routing.js';
import { type Published, receipts } from './write.js';

/** Drafting is about three times as quick as storing, so parts can grow that fast without the database waiting. */
const PART = { first: 100, growth: 3, largest: 1000 };
const SHORTEST = 300;

/** Nothing for a part that takes keys, whose locks must be taken in one order, or that cannot be routed yet. */
function partOf(catalog: Catalog, batch: Batch, from: number, size: number): Publication | null {
  const drafts = batch.slice(from, from + size);
  try {
    const part = drafts && route(catalog, drafts);
    return part && !contends(part) ? part : null;
  } catch {
    return null;
  }
}

/** A batch's parts, made as they are read. They are kept, for their receipts. */
class Parts {
  readonly made: Publication[];
  readonly #catalog: Catalog;
  readonly #batch: Batch;

  constructor(catalog: Catalog, batch: Batch, first: Publication) {
    this.#catalog = catalog;
    this.#batch = batch;
    this.made = [first];
  }

  *[Symbol.iterator](): Generator<Publication | null> {
    for (let n = 0, from = 0, size = PART.first; from < this.#batch.length; n++) {
      const part = this.made[n] ?? partOf(this.#catalog, this.#batch, from, size);
      yield part;
      if (!part) return;
      this.made[n] = part;
      from += size;
      size = Math.min(size * PART.growth, PART.largest);
    }
  }
}

/**
 * Stores a long batch in one transaction, sending each part while the next is drafted. If this gives nothing, at once
 * or later, nothing was written, and the batch has to go whole.
 */
export function writeInParts({ catalog, store }: Engine, batch: Batch): Promise<Published[] | undefined> | undefined {
  const first = store.publishParts && batch.length >= SHORTEST && partOf(catalog, batch, 0, PART.first);
  if (!first) return undefined;
  const parts = new Parts(catalog, batch, first);
  return store.publishParts!(parts).then((stored) => {
    if (!stored) return undefined;
    for (const part of parts.made) store.announce(wakeFor(part));
    return ([] as Published[]).concat(...parts.made.map((part, n) => receipts(catalog, part, stored[n]!)));
  });
}
