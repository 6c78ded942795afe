import { proclaim, type Result, toOutcome } from '../delivering/results.js';
import type { Engine } from '../engine.js';
import { route, wakeFor } from '../publishing/routing.js';
import type { Snag } from '../store/records.js';
import { WakeList } from '../store/wakes.js';

interface Settling {
  /** Clean results first. Either all of the others have a dead letter, or none has. */
  results: Result[];
  close: string[];
  vacate: string[];
}

/** Writes results in one statement and tells workers what that made ready. Gives the snags by position. */
export async function settle(engine: Engine, { results, close, vacate }: Settling): Promise<Map<number, Snag>> {
  const { store, catalog } = engine;
  const clean = results.filter(({ decision }) => !decision).map(({ row }) => row);
  const notes = results.some(({ note }) => note !== undefined) ? clean.map((_, n) => results[n]!.note ?? null) : null;
  const told = results.slice(clean.length);
  const drafts = told.flatMap(({ letter }) => letter ?? []);
  for (;;) {
    const letters = drafts.length > 0 ? route(catalog, drafts) : null;
    const settled = await store.work.settle({ clean, notes, outcomes: told.map(toOutcome), letters, close, vacate });
    if (settled === 'stale') {
      await catalog.refresh();
      continue;
    }
    const snags = new Map(settled.snags);
    const wake = new WakeList().add({ lanes: settled.ready });
    if (letters) wake.add(wakeFor(letters));
    told.forEach(({ row, decision }, n) => {
      const snag = snags.get(clean.length + n);
      if (snag === 'completed' && row.head) wake.poll(0);
      if (snag || decision?.state !== 'waiting') return;
      if (decision.wait || decision.suspect) wake.poll(decision.wait ?? 0);
      else wake.lane(row.queue, row.tenant);
      if (row.expires !== null) wake.poll(0);
    });
    if (!wake.empty) store.announce(wake);
    return snags;
  }
}

/** Writes results that nobody will retry, and raises their events. Gives the snags by position in `results`. */
export async function settleOnce(engine: Engine, results: Result[]): Promise<(Snag | undefined)[]> {
  const snags = new Map<Result, Snag | undefined>();
  for (const part of [results.filter(({ letter }) => !letter), results.filter(({ letter }) => letter)]) {
    if (part.length === 0) continue;
    const vacate = [...new Set(part.flatMap(({ row }) => row.token ?? []))];
    const found = await settle(engine, { results: part, close: [], vacate });
    part.forEach((result, position) => {
      snags.set(result, found.get(position));
      if (!found.has(position)) proclaim(engine, result);
    });
  }
  return results.map((result) => snags.get(result));
}
