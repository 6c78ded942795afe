import { z } from 'zod';
import { PostriderError, show } from '../errors.js';

/** A Date, epoch milliseconds, or ISO 8601 text with a zone. */
export type Instant = Date | number | string;

const YEAR_10000 = 253_402_300_800_000;
const ZONED = z.iso.datetime({ offset: true }).or(z.iso.datetime({ offset: true, precision: -1 }));

/** Epoch milliseconds. Text without a zone is refused, since machines would disagree on it. */
export function epochOf(instant: Instant, name: string): number {
  const readable =
    typeof instant === 'string'
      ? ZONED.safeParse(instant).success
      : typeof instant === 'number' || instant instanceof Date;
  const time = readable ? new Date(instant).getTime() : Number.NaN;
  if (time >= 0 && time < YEAR_10000) return time;
  throw new PostriderError(
    'INVALID_OPTION',
    `${name} must be a valid Date, epoch milliseconds, or ISO 8601 text with a zone such as '2030-01-31T09:00:00Z'; got ${show(instant)}.`,
  );
}
