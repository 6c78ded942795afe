import { PostriderError, show } from '../errors.js';

/** Milliseconds, or text such as `'250ms'`, `'30m'`, `'1h30m'` or `'3 hours'`. */
export type Duration = number | string;

export const DAY = 86_400_000;
/** A hundred years: sums of a few such waits stay exact and remain valid dates. */
export const LONGEST = 36_525 * DAY;

const UNITS = new Map<string, number>(
  (
    [
      [1, 'ms msec msecs millisecond milliseconds'],
      [1000, 's sec secs second seconds'],
      [60_000, 'm min mins minute minutes'],
      [3_600_000, 'h hr hrs hour hours'],
      [DAY, 'd day days'],
      [7 * DAY, 'w week weeks'],
    ] as const
  ).flatMap(([size, names]) => names.split(' ').map((name): [string, number] => [name, size])),
);

function read(text: string): number {
  const part = /\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*/iy;
  let total = 0;
  do {
    const [, amount, unit] = part.exec(text) ?? [];
    // A lone M means months to many, so it is not read as minutes.
    if (unit === undefined || unit === 'M') return Number.NaN;
    total += Number(amount) * (UNITS.get(unit.toLowerCase()) ?? Number.NaN);
  } while (part.lastIndex < text.length);
  return total;
}

/** Whole milliseconds, rounded up so that nothing happens early. `name` is the option that an error names. */
export function milliseconds(duration: Duration, name = 'duration'): number {
  const length = typeof duration === 'string' ? read(duration) : duration;
  if (typeof length === 'number' && length >= 0 && length <= LONGEST) return Math.ceil(Number(length.toFixed(3)));
  throw new PostriderError(
    'INVALID_DURATION',
    `${name} must be a duration from 0 to 100 years, as milliseconds or as text such as '250ms', '30m', '1h30m' or '3 hours'; got ${show(duration)}.`,
  );
}
