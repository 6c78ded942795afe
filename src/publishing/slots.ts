import { slotsOf } from '../policy/cron.js';
import { latestSlot } from './timetable.js';

/** Where a timetable stands at some moment. */
export interface Standing {
  /** The latest slot that has come since the time that was asked about, if any has. */
  latest: number | undefined;
  /** The first slot to come, or Infinity. */
  next: number;
}

const MOST_REMEMBERED = 10_000;

/** A parsed expression takes far more memory than its answers do, so only the answers are kept. */
const remembered = new Map<string, Standing & { from: number }>();

/**
 * Works out a timetable's next slot at `now`, and its latest slot from `since` on. Many schedules share an expression
 * and a slot, and then all but the first cost a look-up. It throws the reason if the expression cannot be read.
 */
export function standingOf(cron: string, timeZone: string, now: number, since?: number): Standing {
  const name = JSON.stringify([cron, timeZone, since]);
  const known = remembered.get(name);
  if (known && known.from <= now && now < known.next) return known;
  const after = slotsOf(cron, timeZone);
  const latest = since === undefined ? undefined : latestSlot({ after }, since - 1, now);
  const standing = { latest, next: after(now), from: now };
  if (remembered.size >= MOST_REMEMBERED) remembered.clear();
  remembered.set(name, standing);
  return standing;
}
