import { expect, test } from 'vitest';
import { Pulse } from '../../src/dashboard/pulse.js';

const report = (id, age, delivered, lateness = 0) => ({
  id,
  age,
  delivered,
  failed: 0,
  dead: 0,
  starts: delivered,
  lateness,
});

test('rates come from the times of reports, however often they are read', () => {
  const pulse = new Pulse();
  expect(pulse.take([report('a', 1000, 500)], 11_000)).toEqual([]);
  expect(pulse.take([report('a', 4000, 500)], 14_000)).toEqual([]);
  const beats = [{ at: 15_000, delivered: 20, failed: 0, lateness: 3 }];
  expect(pulse.take([report('a', 2000, 600, 300)], 17_000)).toEqual(beats);
  expect(pulse.take([report('a', 4000, 600, 300)], 19_010)).toEqual(beats);
});

test('a worker that comes or goes makes no spike', () => {
  const pulse = new Pulse();
  pulse.take([report('a', 0, 0)], 5000);
  pulse.take([report('a', 0, 50), report('b', 0, 1_000_000)], 10_000);
  pulse.take([report('b', 0, 1_000_100)], 15_000);
  expect(pulse.take([], 20_000).map(({ delivered }) => delivered)).toEqual([10, 20, 0]);
});
