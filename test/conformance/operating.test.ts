import pg from 'pg';
import { GiveUp, Outage, Throttled } from 'postrider';
import { email } from 'postrider/email';
import { expect, onTestFinished, test } from 'vitest';
import { client } from '../http/client.js';
import { everyRow } from '../support/caller.js';
import { items, open, openAtRest } from '../support/post.js';
import {
  eventually,
  fail,
  hang,
  holding,
  impatientClock,
  numbered,
  queuesNamed,
  range,
  refused,
  START,
} from '../support/scenes.js';
import { startSmtp } from '../support/smtp.js';
import { eachStore, onPostgres } from '../support/stores.js';

const problems = async (post) =>
  (await post.statistics.findings())
    .filter(({ level }) => level === 'problem')
    .map(({ check, queue }) => `${check} ${queue}`);
const sumOf = (points, field) => points.reduce((sum, point) => sum + point[field], 0);

eachStore('what operators are told', (store) => {
  test('backlogs and upcoming counts are whole, however many queues there are', async () => {
    const { post } = await openAtRest(store, { queues: queuesNamed(range(62).map((n) => `q${n}`)) });
    await post.publishMany([
      ...numbered(1200, 'q0', { tenant: 'acme' }),
      ...numbered(1500, 'q0', { tenant: 'zenith' }),
      ...numbered(1100, 'q1', { delay: '3h', tenant: 'zenith' }),
    ]);
    expect(await post.statistics.backlogs({ limit: 1 })).toEqual([{ queue: 'q0', tenant: 'zenith', due: 1500 }]);
    expect(await post.statistics.upcoming()).toMatchObject([{ queue: 'q1', count: 1100 }]);
    expect(await post.statistics.tenant('zenith')).toMatchObject({
      waiting: 2600,
      due: 1500,
      queues: [{ due: 1500 }, { due: 0 }],
    });
  });

  test('an outage of one lane shows its cause and start, across a restart, and its backlog goes on ageing', async () => {
    const { post, clock } = await openAtRest(store, { queues: queuesNamed(['q']) });
    let down = true;
    const handlers = { q: () => down && Promise.reject(new Outage('Connection refused')) };
    const worker = post.work(handlers);
    await post.publish('q', 1);
    await clock.advance('5m');
    await worker.stop();
    post.work(handlers);
    await clock.advance('5m');
    const outage = { since: new Date(START), reason: 'Connection refused' };
    await eventually(async () => expect(await post.queues.list()).toMatchObject([{ outage, oldestDueAge: 600_000 }]));
    expect(await items(post)).toMatchObject([{ waiting: { reason: 'outage', outage } }]);
    expect(await problems(post)).toEqual(['outage q']);
    down = false;
    await clock.advance('1m');
    expect(await post.queues.list()).toMatchObject([{ outage: undefined, oldestDueAge: null }]);
  });

  test.each([1, 3])('an outage of %i tenants is no longer shown once nothing is left to probe with', async (count) => {
    const { post, clock, database } = await openAtRest(store, { queues: queuesNamed(['q']) });
    post.work({ q: () => Promise.reject(new Outage('Connection refused')) });
    await post.publish('q', 0, { delay: '1d' });
    for (let n = 0; n < count; n++) await post.publish('q', n, { tenant: `leaver-${n}` });
    await clock.advance('1m');
    await eventually(async () => expect(await problems(post)).toEqual(['outage q']));
    for (let n = 0; n < count; n++) await post.erase({ tenant: `leaver-${n}` });
    await clock.advance('10m');
    await eventually(async () => expect(await problems(post)).toEqual([]));
    expect(await everyRow(store, database)).not.toContain('leaver');
  });

  test('a consumer is live, and a piled-up pause and a removed queue with dead are problems', async () => {
    const { post, clock, database } = await openAtRest(store);
    for (const name of ['gone', 'paused', 'pulled'])
      await post.queues.define(name, { subscribe: name, retry: { attempts: 1 } });
    const consumer = (await open(store, { database, clock })).post;
    await consumer.pull.claim('pulled');
    await post.publishMany(['gone', 'paused', 'pulled'].flatMap((topic) => numbered(2, topic)));
    await post.runDue({ gone: fail });
    await post.queues.remove('gone');
    await post.queues.pause('paused');
    expect(await problems(post)).toEqual(['dead gone']);
    await clock.advance('1h');
    expect(await problems(post)).toEqual(['dead gone', 'paused paused', 'overdue pulled']);
    expect(await post.statistics.workers()).toEqual([]);
    await consumer.close();
    expect(await problems(post)).toContain('no-worker pulled');
  });

  test('a waiting delivery says why it waits', async () => {
    const queues = {
      ...queuesNamed(['scheduled', 'retry', 'queuePaused', 'tenantPaused', 'throttled', 'noWorker']),
      ...queuesNamed(['expiring'], { ttl: '10s' }),
      ...queuesNamed(['key'], { ordered: true }),
      ...queuesNamed(['limit'], { perTenant: { concurrency: 1 } }),
      ...queuesNamed(['digest'], { digest: { wait: '1h' } }),
      ...queuesNamed(['debounce'], { debounce: { wait: '1h' } }),
    };
    const { post, clock } = await openAtRest(store, { queues, clock: impatientClock() });
    await post.queues.pause('queuePaused');
    await post.tenants.set('t', { paused: true }, { queue: 'tenantPaused' });
    const topics = [...Object.keys(queues), 'key', 'limit'];
    await post.publishMany(
      topics.map((topic) => ({ topic, data: 1, tenant: 't', key: 'k', delay: topic === 'scheduled' ? '1h' : 0 })),
    );
    post.work({
      retry: fail,
      expiring: fail,
      key: hang,
      limit: hang,
      throttled: () => Promise.reject(new Throttled('1h')),
    });
    await clock.advance();
    const waiting = async () => items(post, { state: 'waiting' });
    await eventually(async () =>
      expect((await waiting()).map(({ queue, waiting }) => [queue, waiting.reason]).sort()).toEqual(
        Object.keys(queues)
          .map((name) => [name, name])
          .sort(),
      ),
    );
    const [running, behind] = await items(post, { queue: 'key' });
    expect(behind.waiting.behind).toBe(running.id);
  });

  test('routing says why a queue is passed over', async () => {
    const queues = {
      theirs: { subscribe: 'order/*', tenant: 'north' },
      picky: { subscribe: ['order/*', '!order/test'] },
      far: { subscribe: 'x' },
    };
    const { post } = await open(store, { queues });
    expect((await client(post).call('GET /v1/routing?topic=order/test&tenant=south')).body.passedOver).toEqual([
      { name: 'theirs', reason: 'otherTenant', tenant: 'north' },
      { name: 'picky', reason: 'excluded', pattern: '!order/test' },
    ]);
  });

  test("a delivery's story and the audit log say who did what", async () => {
    const { post, clock } = await openAtRest(store, { queues: { q: { subscribe: 'a', cancelOn: 'undo' } } });
    const { call } = client(post, { tokens: [{ name: 'support', token: 'support-token', scopes: ['admin'] }] });
    const support = (route, body) => call(route, body, { authorization: 'Bearer support-token' });
    await post.publish('a', 1, { key: 'k', ttl: '1d' });
    await post.runDue({ q: () => Promise.reject(new GiveUp('No')) });
    const [{ id }] = await items(post);
    await support('POST /v1/deliveries/redrive', { ids: [id] });
    await refused(
      post.deliveries.reschedule({ id }, { at: '2029-01-01T00:00:00Z' }),
      'INVALID_OPTION',
      'more than a day ago',
    );
    await refused(post.deliveries.reschedule({ id }, { delay: '2d' }), 'INVALID_OPTION', 'expires at');
    await post.deliveries.reschedule({ id }, { delay: '1h' });
    await post.audit.as('ann', () => post.deliveries.reschedule({ id }, { delay: '2h' }));
    const undo = await post.publish('undo', 1, { key: 'k' });
    expect((await items(post))[0].history).toMatchObject([
      { outcome: 'dead', attempt: 1, duration: expect.any(Number) },
      { outcome: 'redriven', by: 'support' },
      { outcome: 'rescheduled', by: 'ann', dueAt: new Date(START + 7_200_000) },
      { outcome: 'cancelled', byMessage: undo.id },
    ]);
    for (const _ of [1, 2]) await support('POST /v1/queues/q/pause');
    const { body } = await call('GET /v1/audit?limit=3');
    const rest = await post.audit.list({ after: body.next });
    expect([...body.items, ...rest.items].map(({ actor, action }) => `${actor} ${action}`)).toEqual([
      'support queues.pause',
      'ann deliveries.reschedule',
      'application deliveries.reschedule',
      'support deliveries.redrive',
    ]);
    expect(rest.items).toMatchObject([{ at: clock.now(), details: { filter: { ids: [id] }, result: { count: 1 } } }]);
    for (const path of [
      'deliveries',
      'messages',
      'messages/1',
      'statistics/history',
      'statistics/findings',
      'statistics/tenants/t',
    ])
      expect((await call(`GET /v1/${path}`)).status, path).toBe(200);
  });

  test('a delivery that is cancelled while it runs names who did it', async () => {
    const { post } = await open(store, { queues: queuesNamed(['q']) });
    const handler = holding();
    post.work({ q: handler });
    await post.publish('q', 1);
    await eventually(() => expect(handler.running).toHaveLength(1));
    await post.audit.as('ann', () => post.deliveries.cancel({ queue: 'q' }));
    handler.running[0].reject(new Error('Aborted'));
    await eventually(async () =>
      expect((await items(post))[0].history.at(-1)).toMatchObject({ outcome: 'cancelled', by: 'ann' }),
    );
  });

  test('history outlasts the deliveries, and every instance sees it once', async () => {
    const { post, clock, database } = await openAtRest(store, {
      queues: queuesNamed(['a', 'b'], { retry: { attempts: 1 } }),
      keep: '1m',
    });
    await post.publishMany([...numbered(3, 'a', { tenant: 't' }), ...numbered(2, 'b'), ...numbered(1, 'nowhere')]);
    await clock.advance('2m');
    await post.runDue({ a() {}, b: fail });
    expect(await items(post, { queue: 'a' })).toMatchObject(
      Array(3).fill({ history: [{ attempt: 1, duration: expect.any(Number) }] }),
    );
    expect((await post.statistics.tenant('t')).queues).toMatchObject([{ queue: 'a', share: 1 }]);
    await clock.advance('2m');
    await post.runDue({ a() {} });
    const { statistics } = (await open(store, { database, clock })).post;
    expect(await statistics.history({ queue: 'a', span: '4m' })).toMatchObject([
      { at: new Date(START), published: 3, delivered: 0, lateness: null },
      { published: 0 },
      { delivered: 3, attempts: 3, lateness: 120_000 },
      { delivered: 0 },
      { delivered: 0 },
    ]);
    await clock.advance('6d');
    await post.runDue({ a() {} });
    const week = await statistics.history({ span: '7d' });
    expect(['published', 'delivered', 'failed', 'dead'].map((field) => sumOf(week, field))).toEqual([6, 3, 2, 2]);
    await refused(statistics.history({ span: '8d' }), 'INVALID_OPTION', '7 days');
  });

  test('a partly refused mail says who got it, and is resent to the rest with a Message-ID of its own', async () => {
    const { post, clock } = await openAtRest(store, { queues: queuesNamed(['mail']) });
    const server = await startSmtp();
    server.replies['ann@example.com'] = '550 5.1.1 Unknown';
    post.work({
      mail: email({
        smtp: server.url,
        from: 'shop@example.com',
        to: 'ann@example.com',
        bcc: 'log@example.com',
        text: 'Hi',
      }),
    });
    await post.publish('mail', 1);
    await clock.advance();
    const [{ id, recipients }] = await items(post);
    expect(recipients).toEqual({
      accepted: ['log@example.com'],
      refused: [{ address: 'ann@example.com', reply: '550 5.1.1 Unknown' }],
    });
    server.replies['ann@example.com'] = undefined;
    expect(await post.deliveries.resend({ id }, { onlyRefused: true })).toMatchObject({ count: 1 });
    await clock.advance();
    expect(server.received.map(({ recipients }) => recipients)).toEqual([['log@example.com'], ['ann@example.com']]);
    expect(new Set(server.received.map(({ mail }) => mail.messageId)).size).toBe(2);
  });
});

onPostgres('history', (store) => {
  test('counts a message whose transaction commits after later ones', async () => {
    const { post, database } = await open(store, { queues: queuesNamed(['a']) });
    const tx = new pg.Client(database);
    await tx.connect();
    onTestFinished(() => tx.end());
    await tx.query('begin');
    await post.publish('a', 1, { tx });
    await post.publish('a', 2);
    for (const _ of [1, 2]) expect(sumOf(await post.statistics.history(), 'published')).toBe(1);
    await tx.query('commit');
    for (const _ of [1, 2]) expect(sumOf(await post.statistics.history(), 'published')).toBe(2);
  });
});
