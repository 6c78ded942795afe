import { batch, GiveUp, Outage, RetryAfter, Snooze } from 'postrider';
import { expect, test } from 'vitest';
import { items, open, openAtRest } from '../support/post.js';
import { eventually, numbered, range, states } from '../support/scenes.js';
import { MINUTE, varied } from '../support/staging.js';
import { eachStore } from '../support/stores.js';

/** Starts a worker with a batch handler that does `act`. `calls` holds each call's time and data. */
async function batching(store, size, { act = (_deliveries, _at) => {}, queue = {}, backlog = [] } = {}) {
  const { post, clock } = await openAtRest(store, { queues: { q: { subscribe: 'a', ...queue } } });
  const start = clock.now().getTime();
  const calls = [];
  await post.publishMany(backlog);
  const q = batch(size, (deliveries) => {
    const at = clock.now().getTime() - start;
    calls.push([at, deliveries.map(({ data }) => data)]);
    return act(deliveries, at);
  });
  return { post, clock, calls, worker: post.work({ q }) };
}

eachStore('a batch handler', (store) => {
  test('gets a full batch at once, and a short one when its first has waited', async () => {
    const { post, clock, calls } = await batching(store, { size: 3, wait: '10s' });
    for (const n of range(5)) {
      await post.publish('a', n);
      await clock.advance('2s');
    }
    await clock.advance('1m');
    expect(calls).toEqual([
      [4000, [0, 1, 2]],
      [16_000, [3, 4]],
    ]);
    expect(await states(post)).toEqual(Array(5).fill('delivered'));
  });

  test('drains a backlog in batches of one tenant, each delivery once', async () => {
    const backlog = varied(1000, 'a', (n) => ({ tenant: `t${n % 2}` }));
    const { clock, calls } = await batching(store, { size: 50, wait: '1s' }, { backlog });
    await clock.advance('1s');
    const batches = calls.map(([, data]) => data);
    expect(batches.flat().sort((a, b) => a - b)).toEqual(range(1000));
    expect(batches.filter((data) => data.length !== 50 || data.some((n) => n % 2 !== data[0] % 2))).toEqual([]);
  });

  test('gives each delivery an outcome of its own', async () => {
    const results = [
      undefined,
      { status: 'fulfilled', value: 1 },
      { status: 'rejected', reason: 'text' },
      new Error('no'),
      new RetryAfter('1h'),
      new Snooze('2h'),
      new GiveUp('never'),
    ];
    const act = (deliveries) => deliveries.map(({ data }) => results[data]);
    const { post, clock } = await batching(
      store,
      { size: 7 },
      { act, backlog: numbered(7, 'a'), queue: { retry: { delays: ['1m'] } } },
    );
    await clock.advance(0);
    expect(
      (await items(post)).map(({ state, attempts, dueAt }) => [state, attempts, (dueAt - clock.now()) / MINUTE]),
    ).toEqual([
      ['delivered', 1, 0],
      ['delivered', 1, 0],
      ['waiting', 1, 1],
      ['waiting', 1, 1],
      ['waiting', 1, 60],
      ['waiting', 0, 120],
      ['dead', 1, 0],
    ]);
  });

  test.each([
    ['throws', () => Promise.reject(new Error('no')), /no/],
    ['gives too few results', () => [undefined], /1 results for 3/],
  ])('that %s has failed them all', async (_, act, error) => {
    const { post, clock } = await batching(store, { size: 3 }, { act, backlog: numbered(3, 'a') });
    await clock.advance(0);
    const failed = { state: 'waiting', attempts: 1, history: [{ error: expect.stringMatching(error) }] };
    expect(await items(post)).toMatchObject(Array(3).fill(failed));
  });

  test('takes one slot, and its time-out aborts and fails every delivery', async () => {
    const { post } = await open(store, { queues: { q: { subscribe: 'a', timeout: 100, retry: { attempts: 1 } } } });
    await post.publishMany(numbered(4, 'a'));
    const batches = [];
    post.work({ q: batch({ size: 4 }, (all) => new Promise(() => batches.push(all))) }, { fair: 1, burst: 0 });
    await eventually(async () => expect(await states(post)).toEqual(Array(4).fill('dead')));
    expect(batches.map((all) => all.map(({ signal }) => signal.aborted))).toEqual([Array(4).fill(true)]);
  });

  test('never gets a delivery that was cancelled or replaced while the batch gathered', async () => {
    const backlog = varied(3, 'a', (n) => ({ key: `k${n}` }));
    const { post, clock, calls } = await batching(store, { size: 9, wait: '10s' }, { backlog });
    await clock.advance('9999ms');
    await post.deliveries.cancel({ key: 'k0' });
    await post.publish('a', 'new', { key: 'k1', replace: true });
    await clock.advance('1m');
    expect(calls.flatMap(([, data]) => data)).toEqual([2, 'new']);
    expect(await states(post)).toEqual(['cancelled', 'cancelled', 'delivered', 'delivered']);
  });

  test('loses nothing and spends nothing when its worker stops while a batch gathers', async () => {
    const { post, clock, calls, worker } = await batching(
      store,
      { size: 9, wait: '1m' },
      { backlog: numbered(2, 'a') },
    );
    await clock.advance('1s');
    await worker.stop();
    expect([calls, await items(post)]).toMatchObject([[], Array(2).fill({ state: 'waiting', attempts: 0 })]);
    expect(await post.runDue({ q: batch({ size: 9, wait: '1m' }, () => {}) })).toBe(2);
  });

  test('gets one delivery of an ordered key at a time', async () => {
    const backlog = varied(6, 'a', (n) => ({ key: `k${n % 2}` }));
    const { clock, calls } = await batching(store, { size: 9, wait: '1s' }, { backlog, queue: { ordered: true } });
    await clock.advance('1m');
    const batches = calls.map(([, data]) => data);
    expect(batches.filter((data) => new Set(data.map((n) => n % 2)).size < data.length)).toEqual([]);
    expect(batches.flat().sort((a, b) => (a % 2) - (b % 2))).toEqual([0, 2, 4, 1, 3, 5]);
  });

  test('keeps to a rate, which counts deliveries', async () => {
    const { clock, calls } = await batching(
      store,
      { size: 5 },
      { backlog: numbered(20, 'a'), queue: { rate: '100/s' } },
    );
    await clock.advance('1s');
    const starts = calls.flatMap(([at, data]) => data.map(() => at));
    // A batch starts at its first delivery's turn.
    expect([starts.length, starts.filter((at, n) => at < (n - 4) * 10)]).toEqual([20, []]);
  });

  test('waits out an outage with few probes and no attempt spent', async () => {
    const act = (_, at) => at < 5 * MINUTE && Promise.reject(new Outage('down'));
    const { post, clock, calls } = await batching(store, { size: 5, wait: '1s' }, { act, backlog: numbered(20, 'a') });
    await clock.advance('7m');
    expect(calls.filter(([at]) => at >= 2 * MINUTE && at < 5 * MINUTE).length).toBeLessThanOrEqual(9);
    expect(await items(post)).toMatchObject(Array(20).fill({ state: 'delivered', attempts: 1 }));
  });

  test('batches that are gathering keep no other queue from its turn', async () => {
    const names = [...range(4).map((n) => `batched${n}`), 'plain'];
    const { post, clock } = await openAtRest(store, {
      queues: Object.fromEntries(names.map((name) => [name, { subscribe: name === 'plain' ? 'b' : 'a' }])),
    });
    post.work({ 'batched*': batch({ size: 9, wait: '1m' }, () => {}), plain() {} });
    await post.publishMany(varied(20, 'a', (n) => ({ tenant: `t${n}` })));
    await clock.advance('1s');
    await post.publish('b', 1);
    await clock.advance('1s');
    expect(await states(post, { queue: 'plain' })).toEqual(['delivered']);
  });
});

test('batch refuses sizes and waits that make no sense', () => {
  for (const options of [undefined, {}, { size: 0 }, { size: 1.5 }, { size: 2, wait: 'soon' }, { size: 2, wiat: 1 }]) {
    expect(() => batch(options, () => {})).toThrow(expect.objectContaining({ name: 'PostriderError' }));
  }
});
