import { TestClock } from 'postrider/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { items, open, openAtRest } from '../support/post.js';
import { eventually, range } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const scheduled = (cron, more = {}) => ({
  queues: { q: { subscribe: 'tick' } },
  schedules: { report: { cron, topic: 'tick', ...more } },
});

/** When the messages were published, as `DDTHH:MM` in UTC. */
const published = async (post) => (await items(post)).map(({ publishedAt }) => publishedAt.toISOString().slice(8, 16));

eachStore('schedules', (store) => {
  test('publish their message at each slot, and not before the first', async () => {
    const { post, clock } = await openAtRest(store, scheduled('15 * * * *', { data: { n: 1 }, tenant: 't' }));
    post.work({ q() {} });
    await clock.advance(15 * 60_000 - 1);
    expect(await items(post)).toEqual([]);
    await clock.advance('2h');
    expect(await published(post)).toEqual(['01T00:15', '01T01:15']);
    expect((await items(post))[0]).toMatchObject({ topic: 'tick', data: { n: 1 }, tenant: 't', state: 'delivered' });
  });

  test.each([
    ['a zone with half hours', 'Asia/Kolkata', '0 9 * * *', '01-01T00', 48, ['01T03:30', '02T03:30']],
    ['the clocks going forward', 'Europe/Berlin', '0 9 * * *', '03-30T00', 48, ['30T08:00', '31T07:00']],
    ['the clocks going back', 'Europe/Berlin', '0 9 * * *', '10-26T00', 48, ['26T07:00', '27T08:00']],
    ['a time that is skipped', 'America/New_York', '30 2 * * *', '03-10T00', 48, ['10T07:00', '11T06:30']],
    ['a time that comes twice', 'America/New_York', '30 1 * * *', '11-03T00', 48, ['03T05:30', '04T06:30']],
    ['hours that are skipped', 'America/New_York', '0 * * * *', '03-10T05', 3, ['10T06:00', '10T07:00', '10T08:00']],
    ['hours that come twice', 'America/New_York', '0 * * * *', '11-03T04', 3, ['03T05:00', '03T06:00', '03T07:00']],
  ])('give one message a slot with %s', async (_, timeZone, cron, start, hours, expected) => {
    const clock = new TestClock(`2030-${start}:00:00Z`);
    const { post } = await openAtRest(store, { ...scheduled(cron, { timeZone }), clock });
    await clock.advance(`${hours}h`);
    expect(await published(post)).toEqual(expected);
  });

  test('a restart inside the repeated hour does not repeat the slot', async () => {
    const options = { ...scheduled('30 1 * * *', { timeZone: 'America/New_York' }), idempotencyWindow: 1 };
    const { post, clock, database } = await openAtRest(store, {
      ...options,
      clock: new TestClock('2030-11-03T05:00Z'),
    });
    await clock.advance('75m');
    await post.close();
    const { post: restarted } = await openAtRest(store, { ...options, clock, database });
    await clock.advance('2h');
    expect(await published(restarted)).toEqual(['03T05:30']);
  });

  test('five instances give one message a slot, though one stops just before each', async () => {
    const { post, clock, database } = await openAtRest(store);
    const options = { ...scheduled('0 * * * *'), clock, database };
    for (const { post: instance } of await Promise.all(range(5).map(() => openAtRest(store, options)))) {
      await clock.advance(3_599_999);
      await instance.close();
      await clock.advance(1);
    }
    expect(await published(post)).toEqual(['01T01:00', '01T02:00', '01T03:00', '01T04:00']);
  });

  test.each(['61m', '400d'])('after %s with no process, the latest missed slot alone is made up', async (gap) => {
    const { post, clock, database } = await openAtRest(store, scheduled('0 * * * *'));
    await post.close();
    await clock.advance(gap);
    const options = { ...scheduled('0 * * * *'), clock, database };
    const [{ post: restarted }] = await Promise.all(range(3).map(() => openAtRest(store, options)));
    const slot = `${clock.now().toISOString().slice(0, 14)}00:00.000Z`;
    expect(await items(restarted)).toMatchObject([{ headers: { 'postrider-slot': slot } }]);
    expect(await restarted.runDue({ q() {} })).toBe(1);
  });

  test('a changed expression makes up no slots from before the change', async () => {
    const { post, clock, database } = await openAtRest(store, scheduled('0 12 * * *'));
    await clock.advance('90m');
    await post.close();
    const { post: changed } = await openAtRest(store, { ...scheduled('0 * * * *'), clock, database });
    await clock.advance('1h');
    expect(await published(changed)).toEqual(['01T02:00']);
  });

  test('lose no slot while old and new processes disagree on the expression', async () => {
    const { post, clock, database } = await openAtRest(store, scheduled('0 * * * *'));
    await openAtRest(store, { ...scheduled('0,30 * * * *'), clock, database });
    await clock.advance('2h');
    expect(await published(post)).toEqual(['01T00:30', '01T01:00', '01T01:30', '01T02:00']);
  });

  test('two with one topic and one slot each publish', async () => {
    const hourly = { cron: '0 * * * *', topic: 'tick' };
    const { post, clock } = await openAtRest(store, { ...scheduled(), schedules: { a: hourly, b: hourly } });
    await clock.advance('1h');
    expect(await published(post)).toEqual(['01T01:00', '01T01:00']);
  });

  test('on the real clock, no slot is early or comes twice', async () => {
    const { post, database } = await open(store, scheduled('* * * * * *'));
    await Promise.all(range(2).map(() => open(store, { ...scheduled('* * * * * *'), database })));
    await eventually(async () => expect((await items(post)).length).toBeGreaterThan(1));
    const ticks = (await items(post)).map(({ headers, publishedAt }) => [
      Date.parse(headers['postrider-slot']),
      publishedAt,
    ]);
    expect(new Set(ticks.map(([slot]) => slot)).size).toBe(ticks.length);
    expect(ticks.filter(([slot, at]) => at < slot)).toEqual([]);
  });

  test('one that could never publish is refused at open', async () => {
    const crons = ['', 'daily', '61 * * * *', '0 0 30 2 *', '2031-01-01T00:00:00'].map((cron) => ({ cron }));
    const others = [
      { timeZone: 'Mars/Olympus' },
      { timezone: 'UTC' },
      { topic: 'a/*' },
      { topic: 'tock' },
      { data: 'x' },
    ];
    const common = { database: await store.database(), topics: { tick: z.null() } };
    for (const bad of [...crons, ...others]) {
      const opening = open(store, { ...scheduled('0 * * * *', bad), ...common });
      await expect(opening, JSON.stringify(bad)).rejects.toMatchObject({ name: 'PostriderError' });
    }
  });
});
