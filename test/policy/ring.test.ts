import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Ring } from '../../src/worker/ring.js';

const runs = { seed: 1, numRuns: 500 };

test('it behaves as a list whose chosen item goes to the back', () => {
  const step = fc.tuple(fc.constantFrom('join', 'join', 'leave', 'next', 'lightest'), fc.nat(7));
  const property = fc.property(fc.array(step, { maxLength: 100, size: 'max' }), (steps) => {
    const ring = new Ring<number>();
    let list: number[] = [];
    for (const [action, item] of steps) {
      if (action === 'join' || action === 'leave') {
        ring.keep(item, action === 'join');
        list = action === 'join' ? [...new Set([...list, item])] : list.filter((one) => one !== item);
      } else {
        const weigh = (one) => (action === 'next' ? 0 : (one + item) % 3);
        const [chosen] = list.toSorted((a, b) => weigh(a) - weigh(b));
        expect(action === 'next' ? ring.next() : ring.lightest(weigh)).toBe(chosen);
        if (chosen !== undefined) list = [...list.filter((one) => one !== chosen), chosen];
      }
      expect(ring.size).toBe(list.length);
    }
  });
  fc.assert(property, runs);
});

test('a newcomer may go first', () => {
  const ring = new Ring<string>();
  ring.keep('old', true);
  ring.keep('new', true, true);
  expect([ring.next(), ring.next(), ring.next()]).toEqual(['new', 'old', 'new']);
});

test('an endless stream of newcomers starves none of those who wait', () => {
  const property = fc.property(fc.integer({ min: 1, max: 20 }), fc.integer({ min: 1, max: 5 }), (waiting, perTurn) => {
    const ring = new Ring<number | object>();
    for (let n = 0; n < waiting; n++) ring.keep(n, true);
    const served = new Set();
    for (let turn = 0; turn < 2 * waiting + 20; turn++) {
      for (let n = 0; n < perTurn; n++) ring.keep({}, true, true);
      const item = ring.next();
      if (typeof item === 'number') served.add(item);
      else ring.keep(item, false);
    }
    expect(served.size).toBe(waiting);
  });
  fc.assert(property, runs);
});
