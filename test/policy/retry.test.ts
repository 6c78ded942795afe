import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LONGEST } from '../../src/policy/duration.js';
import { backoff } from '../../src/policy/retry.js';

const fraction = fc.double({ min: 0, max: 1, noNaN: true });
const length = fc.oneof(fc.nat(100_000), fc.integer({ min: 0, max: LONGEST }));
const factor = fc.oneof(fc.integer({ min: 1, max: 4 }), fc.double({ min: 1, noNaN: true, noDefaultInfinity: true }));
const policy = fc.record({ delay: length, maxDelay: length, factor, jitter: fraction });
const attempt = fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1 }));
const runs = { seed: 1, numRuns: 2000 };

test('waits start at the delay, never shrink, and stop at maxDelay, at any attempt', () => {
  const property = fc.property(policy, attempt, (retry, n) => {
    expect(backoff(retry, 1, 0)).toBe(Math.min(retry.delay, retry.maxDelay));
    expect(backoff(retry, n + 1, 0)).toBeGreaterThanOrEqual(backoff(retry, n, 0));
    expect(backoff(retry, n + 1, 0)).toBeLessThanOrEqual(retry.maxDelay);
  });
  fc.assert(property, runs);
});

test('jitter only lengthens a wait, by its fraction at most, to whole milliseconds', () => {
  const property = fc.property(policy, attempt, fraction, (retry, n, random) => {
    const [plain, wait] = [backoff(retry, n, 0), backoff(retry, n, random)];
    expect(wait).toBeGreaterThanOrEqual(plain);
    expect(wait).toBeLessThanOrEqual(Math.min(Math.ceil(plain * (1 + retry.jitter)), LONGEST));
    expect(Number.isInteger(wait)).toBe(true);
  });
  fc.assert(property, runs);
});

test('listed delays are taken in order, and the last repeats', () => {
  const property = fc.property(policy, fc.array(length, { minLength: 1 }), attempt, (retry, delays, n) => {
    expect(backoff({ ...retry, delays }, n, 0)).toBe(delays[n - 1] ?? delays.at(-1));
  });
  fc.assert(property, runs);
});
