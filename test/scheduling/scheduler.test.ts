import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Heap } from '../../src/scheduling/heap.js';
import { Scheduler } from '../../src/scheduling/scheduler.js';
import { crowd, HANG, type Load, simulate } from './simulation.js';

const ENDLESS = 1e9;
const hung = (count, backlog = 13) => crowd(count, { duration: HANG, backlog });
const inOwnQueues = (loads: Load[]) => loads.map((load) => ({ ...load, queue: load.tenant }));
const oneByOne = (loads: Load[], gap) => loads.map((load, n) => ({ ...load, from: (load.from ?? 0) + n * gap }));
const later = (loads: Load[]) => loads.map((load) => ({ ...load, from: 1000 }));
const healthy = { tenant: 'healthy', duration: 5, every: 200 };

describe('a healthy lane waits for nothing', () => {
  test.each<[string, Load[]]>([
    ['new, beside 4 tenants that hang', [...hung(4), { ...healthy, from: 1000 }]],
    ['new, beside 40 that hang together', [...hung(40), { ...healthy, from: 1 }]],
    ['new, beside 40 that hang one after another', [...oneByOne(hung(40, 100), 10), { ...healthy, from: 1000 }]],
    ['new, beside 300 that hang together', [...hung(300), { ...healthy, from: 1000 }]],
    ['known to be quick, beside 300 that hang', [healthy, ...later(hung(300))]],
    ['known to be quick, beside 300 that hang at leisure', [healthy, ...oneByOne(later(hung(300)), 500)]],
    ['in a new queue, beside 300 tenants that hang', [...hung(300), { ...healthy, queue: 'other', from: 1 }]],
    ['in a new queue, beside 16 queues that hang', [...inOwnQueues(hung(16, 100)), { ...healthy, from: 1 }]],
    [
      'in a new queue, beside 16 that hang at leisure',
      [...oneByOne(inOwnQueues(hung(16, 100)), 100), { ...healthy, from: 2000 }],
    ],
    ['in a new queue, beside 300 queues that hang', [...inOwnQueues(hung(300)), { ...healthy, from: 1000 }]],
    [
      'new, beside 100 tenants with 5 s handlers',
      [...crowd(100, { duration: 5000, backlog: ENDLESS }), { ...healthy, from: 1000 }],
    ],
    [
      'with use for four slots, beside 30 s handlers',
      [
        { tenant: 'long', duration: 30_000, backlog: ENDLESS },
        { ...healthy, duration: 200, every: 50, from: 10 },
      ],
    ],
    [
      'with use for four slots of 3 s',
      [
        { tenant: 'long', duration: 30_000, backlog: ENDLESS },
        { ...healthy, duration: 3000, every: 750, from: 10 },
      ],
    ],
    [
      'new, beside a quick backlog that begins to hang',
      [
        { tenant: 'turns', duration: (n) => (n < 1000 ? 5 : HANG), backlog: ENDLESS },
        { ...healthy, from: 1000 },
      ],
    ],
    [
      'in another queue than 300 quick backlogs that begin to hang',
      [
        ...crowd(300, { duration: (n) => (n < 3 ? 5 : HANG), backlog: ENDLESS }),
        { ...healthy, queue: 'other', from: 1000 },
      ],
    ],
  ])('%s', (_, loads) => {
    const { lanes, most } = simulate(loads, 700_000);
    expect(lanes.healthy.longestWait).toBeLessThanOrEqual(5);
    expect(most).toBeLessThanOrEqual(64);
  });
});

describe('shares', () => {
  test('one busy lane has the burst pool and one fair slot', () => {
    for (const duration of [5, 5000])
      expect(simulate([{ tenant: 'a', duration, backlog: ENDLESS }], 10_000).lanes.a.slots).toBeCloseTo(49, 0);
  });

  test('a quiet tenant goes before a thousand backlogs', () => {
    const loads = [...crowd(1000, { duration: 20, backlog: ENDLESS }), { ...healthy, from: 1000 }];
    expect(simulate(loads, 10_000).lanes.healthy.longestWait).toBeLessThanOrEqual(20);
  });

  test.each(['q', 'other'])('a quiet tenant in queue %s gets a turn among busy ones, beside 60 that hang', (queue) => {
    const busy = crowd(30, { duration: 20, backlog: ENDLESS }, 'busy');
    const loads = [{ ...healthy, queue }, ...busy, ...later(hung(60, 1))];
    expect(simulate(loads, 20_000).lanes.healthy.longestWait).toBeLessThanOrEqual(250);
  });

  test('a queue gains nothing by having many tenants', () => {
    let calls = 0;
    const busy = { duration: () => 80 + (calls++ % 41), backlog: ENDLESS };
    const { lanes } = simulate([...crowd(500, busy), { ...busy, tenant: 'alone', queue: 'other' }], 30_000);
    expect(lanes.alone.slots).toBeGreaterThan(28);
  });

  test('neither slow lanes nor an old backlog starve behind an endless stream of new, quick tenants', () => {
    // The stream alone asks for 67 slots, so a thousand lanes wait in the end and each gets few turns.
    const stream = oneByOne(crowd(4000, { duration: 100, backlog: 2 }), 3);
    const loads = [
      ...stream,
      { tenant: 'slow', duration: 3000, backlog: ENDLESS },
      { tenant: 'old', duration: 100, backlog: ENDLESS, from: 2000 },
    ];
    const { lanes } = simulate(loads, 12_000);
    expect(lanes.slow.starts).toBeGreaterThan(1);
    expect(lanes.old.starts).toBeGreaterThan(1);
  });

  const duration = fc.constantFrom(10, 50, 200, 1000, 5000, 30_000);
  const settings = { seed: 2030, numRuns: 25, endOnFailure: true };

  test('follow the weights, however unlike the handlers are', () => {
    const property = fc.property(duration, duration, fc.boolean(), (heavy, light, apart) => {
      const loads = [
        { tenant: 'heavy', weight: 3, duration: heavy, backlog: ENDLESS },
        { tenant: 'light', duration: light, backlog: ENDLESS, queue: apart ? 'other' : 'q' },
      ];
      const { lanes } = simulate(
        loads,
        Math.min(Math.max(5000, 10 * Math.max(heavy, light)), 4000 * Math.min(heavy, light)),
      );
      expect(Math.abs(lanes.heavy.slotTime / lanes.light.slotTime / 3 - 1)).toBeLessThan(0.15);
    });
    fc.assert(property, settings);
  });

  test.each([15, 100])('follow the weights among twice %i lanes', (count) => {
    const busy = { duration: 100, backlog: ENDLESS };
    const { lanes } = simulate(
      [...crowd(count, { ...busy, weight: 3 }, 'heavy'), ...crowd(count, busy, 'light')],
      20_000,
    );
    const total = (name) =>
      Object.entries(lanes).reduce((sum, [tenant, lane]) => sum + (tenant.startsWith(name) ? lane.slotTime : 0), 0);
    expect(Math.abs(total('heavy') / total('light') / 3 - 1)).toBeLessThan(0.15);
  });

  test('in any mix, no slot is idle or exceeded, every lane starts, and one that stays quick waits briefly', () => {
    const group = fc.record({
      count: fc.integer({ min: 1, max: 80 }),
      queue: fc.constantFrom('a', 'b', 'c'),
      from: fc.integer({ min: 500, max: 20_000 }),
      backlog: fc.constantFrom(1, 13, 200),
      duration: fc.constantFrom(20, 200, 500, 5000, 30_000, HANG),
      weight: fc.constantFrom(1, 1, 5),
    });
    const property = fc.property(fc.array(group, { minLength: 1, maxLength: 6, size: 'max' }), (groups) => {
      const loads = groups.flatMap(({ count, ...load }, n) => crowd(count, load, `g${n}-`));
      const { lanes, most, idleWhileWaiting } = simulate([{ ...healthy, queue: 'a' }, ...loads], 60_000);
      expect([most <= 64, idleWhileWaiting]).toEqual([true, 0]);
      // Only quick lanes can delay it: one that holds the last slot, and one turn of each in its own queue.
      const quick = groups.filter(({ duration }) => duration <= 200);
      const round = quick.reduce((sum, one) => sum + (one.queue === 'a' ? one.count * one.duration : 0), 0);
      expect(lanes.healthy.longestWait).toBeLessThanOrEqual(quick.length > 0 ? 200 + round : 0);
      if (groups.every(({ duration }) => duration <= 500))
        for (const lane of Object.values(lanes)) expect(lane.starts).toBeGreaterThan(0);
    });
    fc.assert(property, settings);
  });
});

test('lanes that are sent to the back take turns, however long their attempts are', () => {
  const scheduler = new Scheduler({ fair: 0, burst: 1 });
  const queue = scheduler.addQueue('q');
  for (const duration of [30_000, 5, 100])
    scheduler.setDemand(scheduler.addLane(queue, `t${duration}`, duration), 'slot', true, 0);
  let now = 0;
  const turns = Array.from({ length: 9 }, () => {
    const slot = scheduler.grant();
    scheduler.start(slot, now);
    now += slot.lane.owner;
    scheduler.release(slot, now);
    scheduler.sendToBack(slot.lane);
    return slot.lane.owner;
  });
  expect(turns).toEqual([30_000, 5, 100, 30_000, 5, 100, 30_000, 5, 100]);
});

test('the heap gives the least item through any additions, removals and changes', () => {
  const step = fc.tuple(fc.nat(15), fc.option(fc.nat(100), { freq: 3 }));
  const property = fc.property(fc.array(step, { maxLength: 200, size: 'max' }), (steps) => {
    const heap = new Heap((a, b) => a.key < b.key);
    const items = new Map();
    for (const [name, key] of steps) {
      const item = items.get(name);
      if (key === null && item) heap.remove(items.delete(name) && item);
      else if (item) heap.update(Object.assign(item, { key }));
      else if (key !== null) heap.add(items.set(name, { key, heapIndex: 0 }).get(name));
      expect(heap.first?.key ?? Number.POSITIVE_INFINITY).toBe(Math.min(...[...items.values()].map((one) => one.key)));
    }
  });
  fc.assert(property, { seed: 2030 });
});
