import { expect, test } from 'vitest';
import { open, openAtRest } from '../support/post.js';
import { eventually, numbered } from '../support/scenes.js';
import { HOUR, varied } from '../support/staging.js';
import { eachStore } from '../support/stores.js';

eachStore('statistics', (store) => {
  test('backlogs ranks lanes by their due deliveries', async () => {
    const { post } = await openAtRest(store, { queues: { a: { subscribe: 'a' }, b: { subscribe: 'b' } } });
    await post.publishMany([
      ...numbered(2, 'a'),
      ...numbered(5, 'a', { tenant: 't' }),
      ...numbered(3, 'b', { tenant: 't' }),
      ...numbered(9, 'b', { tenant: 'later', delay: '1h' }),
    ]);
    const lanes = [
      { queue: 'a', tenant: 't', due: 5 },
      { queue: 'b', tenant: 't', due: 3 },
      { queue: 'a', tenant: undefined, due: 2 },
    ];
    expect(await post.statistics.backlogs()).toEqual(lanes);
    expect(await post.statistics.backlogs({ limit: 2 })).toEqual(lanes.slice(0, 2));
  });

  test.each([
    ['fell due with no worker running', { delay: '1m' }, false],
    ['waits in line behind its key', { ordered: true }, true],
  ])('backlogs counts what %s', async (_, options, working) => {
    const { post, clock } = await openAtRest(store, { queues: { q: { subscribe: 'a', ...options } } });
    await post.queues.pause('q');
    if (working) post.work({ q() {} });
    await post.publishMany(numbered(4, 'a', { key: 'k' }));
    await clock.advance('2m');
    expect(await post.statistics.backlogs()).toEqual([{ queue: 'q', tenant: undefined, due: 4 }]);
    expect(await post.queues.list()).toMatchObject([
      { counts: { waiting: 4 }, oldestDueAge: working ? 120_000 : 60_000 },
    ]);
  });

  test('upcoming counts what falls due in each step of the span', async () => {
    const { post, clock } = await openAtRest(store, { queues: { q: { subscribe: 'a' } } });
    await post.publishMany(varied(6, 'a', (n) => ({ delay: [0, '10m', '59m', '1h', '23h', '25h'][n] })));
    const counts = async (options) =>
      (await post.statistics.upcoming(options)).map(({ at, count }) => `${count} at ${(at - clock.now()) / HOUR}`);
    expect(await counts()).toEqual(['2 at 0', '1 at 1', '1 at 23']);
    expect(await counts({ step: '1d', span: '2d' })).toEqual(['4 at 0', '1 at 24']);
    await expect(counts({ step: 0 })).rejects.toMatchObject({ name: 'PostriderError' });
  });

  test('unrouted counts messages by topic for as long as they are kept', async () => {
    const { post, clock } = await openAtRest(store, { queues: { q: { subscribe: 'a' } }, keep: '1m' });
    post.work({ q() {} });
    await post.publishMany([...numbered(1, 'a'), ...numbered(2, 'b'), ...numbered(3, 'c')]);
    expect(await post.statistics.unrouted()).toEqual([
      { topic: 'c', count: 3 },
      { topic: 'b', count: 2 },
    ]);
    await clock.advance('2m');
    expect(await post.statistics.unrouted()).toEqual([]);
  });

  test("workers lists another instance's worker until it stops", async () => {
    const { post, database } = await open(store, { queues: { q: { subscribe: 'a' } } });
    const worker = (await open(store, { database })).post.work({ q() {} }, { fair: 3, burst: 5 });
    const report = { pid: process.pid, queues: ['q'], fair: { size: 3 }, burst: { size: 5 } };
    await eventually(async () => expect(await post.statistics.workers()).toMatchObject([report]));
    await worker.stop();
    expect(await post.statistics.workers()).toEqual([]);
  });

  test('every figure is refused after close', async () => {
    const { post } = await open(store);
    await post.close();
    for (const figure of ['workers', 'backlogs', 'upcoming', 'unrouted', 'inspect']) {
      await expect(post.statistics[figure](), figure).rejects.toMatchObject({ code: 'CLOSED' });
    }
  });
});
