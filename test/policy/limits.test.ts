import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { admit, bookable, intervalOf } from '../../src/policy/limits.js';

const NONE = Number.POSITIVE_INFINITY;
/** How far ahead starts may be booked: 5% of a second is what a rate may be overshot by. */
const AHEAD = 50;
const settings = { seed: 20_300_101, numRuns: 200 };

const limit = fc.record({
  concurrency: fc.constantFrom(1, 2, 8, 100, NONE),
  interval: fc.constantFrom(0, 0.25, 1, 5, 20, 40, 1000),
});
const limits = fc.record({ queue: limit, tenant: limit });
/** Workers that ask after a gap, each for some tenants' deliveries, while some of those that run have ended. */
const rounds = fc.array(
  fc.record({
    gap: fc.oneof(fc.nat(30), fc.nat(3000)),
    available: fc.array(fc.nat(40), { minLength: 3, maxLength: 3 }),
    ended: fc.nat(10),
  }),
  { maxLength: 30, size: 'max' },
);

/** Plays the store's part between calls of `admit`, and gives what each call saw and said. */
function play(given, script) {
  let now = 1_900_000_000_000;
  let nextAt = 0;
  const lanes = [0, 1, 2].map(() => ({ running: 0, nextAt: 0 }));
  return script.map(({ gap, available, ended }) => {
    now += gap;
    for (const lane of lanes) lane.running = Math.max(0, lane.running - ended);
    const running = sum(lanes.map((lane) => lane.running));
    const usage = { now, running, nextAt, lanes: lanes.map((lane, n) => ({ ...lane, available: available[n] })) };
    const answer = admit(given.queue, {
      ...usage,
      lanes: usage.lanes.map((lane) => ({ ...lane, limit: given.tenant })),
    });
    for (const [n, { starts, nextAt: next }] of answer.lanes.entries()) {
      if (starts.length === 0) continue;
      lanes[n] = { running: lanes[n].running + starts.length, nextAt: next };
      nextAt = answer.nextAt;
    }
    return { usage, answer, starts: answer.lanes.map(({ starts }) => starts) };
  });
}

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const always = (check) =>
  fc.assert(
    fc.property(limits, rounds, (given, script) => check(given, play(given, script))),
    settings,
  );

/** By how much the tightest run of starts is shorter than even spacing would make it. */
function bunching(starts, interval) {
  let [latest, most] = [-NONE, 0];
  for (const start of starts.toSorted((a, b) => a - b)) {
    most = Math.max(most, latest + interval - start);
    latest = Math.max(latest + interval, start);
  }
  return most;
}

describe('admit', () => {
  test('gives no more than a lane has, nor than either cap allows', () => {
    always((given, played) => {
      for (const { usage, starts } of played) {
        expect(usage.running + starts.flat().length).toBeLessThanOrEqual(given.queue.concurrency);
        const room = usage.lanes.map(({ available, running }) =>
          Math.min(available, given.tenant.concurrency - running),
        );
        expect(starts.every(({ length }, n) => length <= room[n])).toBe(true);
      }
    });
  });

  test('books nothing in the past, and little ahead', () => {
    always((given, played) => {
      for (const { usage, starts } of played) {
        expect(starts.flat().every((start) => start >= usage.now && start <= usage.now + AHEAD)).toBe(true);
        expect(starts.flat().length).toBeLessThanOrEqual(bookable(given.queue));
      }
    });
  });

  test("spaces each tenant's starts and the queue's, however long they were idle", () => {
    always((given, played) => {
      for (const n of [0, 1, 2])
        expect(
          bunching(
            played.flatMap(({ starts }) => starts[n]),
            given.tenant.interval,
          ),
        ).toBe(0);
      // A start that waits for its tenant's rate may come close to the queue's next.
      const slack = given.tenant.interval > 0 ? AHEAD : 0;
      expect(
        bunching(
          played.flatMap(({ starts }) => starts.flat()),
          given.queue.interval,
        ),
      ).toBeLessThanOrEqual(slack);
    });
  });

  test('leaves work only when a limit says so, and then never says to ask again at once', () => {
    always((_, played) => {
      for (const { usage, answer, starts } of played) {
        const left = answer.lanes.filter((_, n) => starts[n].length < usage.lanes[n].available);
        expect(left.every(({ retryIn }) => Math.max(retryIn, answer.retryIn) >= 1)).toBe(true);
      }
    });
  });

  test('deals evenly among lanes that no limit of their own has stopped', () => {
    always((_, played) => {
      for (const { usage, answer, starts } of played) {
        const most = Math.max(...starts.map(({ length }) => length));
        const hungry = starts.filter(
          ({ length }, n) => length < usage.lanes[n].available && answer.lanes[n].retryIn === 0,
        );
        expect(hungry.every(({ length }) => length >= most - 1)).toBe(true);
      }
    });
  });

  test('a lone tenant that asks when told to, a little late, misses no start', () => {
    const lateness = fc.array(fc.nat(15), { minLength: 20, maxLength: 20 });
    const property = fc.property(fc.integer({ min: 1, max: 5000 }), lateness, (interval, delays) => {
      const given = { queue: { concurrency: NONE, interval }, tenant: { concurrency: NONE, interval: 0 } };
      const starts = [];
      let [now, nextAt] = [1000, 0];
      for (const delay of delays) {
        const lanes = [{ running: 0, nextAt: 0, available: 999, limit: given.tenant }];
        const answer = admit(given.queue, { now, nextAt, running: 0, lanes });
        starts.push(...answer.lanes[0].starts);
        [now, nextAt] = [now + answer.retryIn + delay, answer.nextAt];
      }
      expect(starts.length).toBeGreaterThanOrEqual(delays.length);
      expect(starts).toEqual(starts.map((_, n) => 1000 + n * interval));
    });
    fc.assert(property, settings);
  });
});

describe('intervalOf', () => {
  test('divides the period by the count', () => {
    const units = Object.entries({ ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, minute: 60_000 });
    const amount = fc.option(fc.integer({ min: 1, max: 999 }));
    const property = fc.property(
      fc.integer({ min: 1 }),
      amount,
      fc.constantFrom(...units),
      (count, many, [unit, length]) => {
        expect(intervalOf(`${count}/${many ?? ''}${unit}`)).toBe(((many ?? 1) * length) / count);
      },
    );
    fc.assert(property, settings);
  });

  test('gives a usable interval or a clear error for any text', () => {
    const pieces = fc.constantFrom('0', '1', '9'.repeat(400), '.', '/', ' ', '-', 'e', 's', 'h', 'Infinity');
    const property = fc.property(fc.string({ unit: pieces }), fc.string({ unit: pieces }), (count, period) => {
      let interval: number;
      try {
        interval = intervalOf(`${count}/${period}`);
      } catch (error) {
        return error.name === 'PostriderError';
      }
      return interval > 0 && Number.isFinite(interval);
    });
    fc.assert(property, { ...settings, numRuns: 3000 });
  });
});
