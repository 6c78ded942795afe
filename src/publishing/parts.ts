import type { Engine } from '../engine.js';
import type { Catalog } from '../queues/catalog.js';
import { contends, type Publication } from '../store/records.js';
import { WakeList } from '../store/wakes.js';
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

/**
 * Stores a long batch in one transaction, sending each part while the next is drafted. If this gives nothing, at once
 * or later, nothing was written, and the batch has to go whole.
 */
export function writeInParts({ catalog, store }: Engine, batch: Batch): Promise<Published[] | undefined> | undefined {
  const first = store.publishParts && batch.length >= SHORTEST && partOf(catalog, batch, 0, PART.first);
  if (!first) return undefined;
  const wake = new WakeList();
  let parts: Publication[] = [];

  function* inTurn(): Generator<Publication | null> {
    parts = [];
    for (let from = 0, size = PART.first; from < batch.length; ) {
      const part = from === 0 ? (first as Publication) : partOf(catalog, batch, from, size);
      yield part;
      if (!part) return;
      parts.push(part);
      wake.add(wakeFor(part));
      from += size;
      size = Math.min(size * PART.growth, PART.largest);
    }
  }

  return store.publishParts!({ [Symbol.iterator]: inTurn }).then((stored) => {
    if (!stored) return undefined;
    store.announce(wake);
    return ([] as Published[]).concat(...parts.map((part, n) => receipts(catalog, part, stored[n]!)));
  });
}
