import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LONGEST, milliseconds } from '../../src/policy/duration.js';

const UNITS = { ms: 1, s: 1000, seconds: 1000, m: 60_000, min: 60_000, h: 3_600_000, hours: 3_600_000, d: 86_400_000 };
const invalid = expect.objectContaining({ code: 'INVALID_DURATION' });

test('text is the exact sum of its parts, rounded up to a millisecond', () => {
  const part = fc.tuple(fc.nat(99_999), fc.constantFrom('', ' '), fc.constantFrom(...Object.keys(UNITS)));
  const property = fc.property(fc.array(part, { minLength: 1, maxLength: 4 }), (parts) => {
    const text = parts.map(([hundredths, space, unit]) => `${hundredths / 100}${space}${unit}${space}`).join('');
    const exact = parts.reduce((sum, [hundredths, , unit]) => sum + hundredths * UNITS[unit], 0);
    expect(milliseconds(text)).toBe(Math.ceil(exact / 100));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('anything at all gives whole milliseconds in range, or is refused', () => {
  const nearly = fc.string({ unit: fc.constantFrom(...'019. -emshd') });
  const property = fc.property(fc.oneof(fc.anything({ withBigInt: true }), fc.double(), nearly), (given) => {
    let length: number;
    try {
      length = milliseconds(given);
    } catch (error) {
      return void expect(error).toEqual(invalid);
    }
    expect(Number.isInteger(length) && length >= 0 && length <= LONGEST).toBe(true);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

test.each([
  '',
  ' ',
  '30',
  '1h30',
  'h',
  '-1s',
  '1,5h',
  '1e3ms',
  '1M',
  '1 month',
  '1y',
  '5s ago',
  '99999w',
  -1,
  Number.NaN,
])('%j is refused', (bad) => expect(() => milliseconds(bad)).toThrow(invalid));
