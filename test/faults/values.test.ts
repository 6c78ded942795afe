import fc from 'fast-check';
import { GiveUp, RetryAfter } from 'postrider';
import { describe, expect } from 'vitest';
import { items } from '../support/post.js';
import { eachStore } from '../support/stores.js';
import { jobs, reach, scenario, sql } from './scene.js';

const fail = () => {
  throw new Error('trap');
};
const cycle = {};
cycle.self = cycle;
const revoked = Proxy.revocable({}, {});
revoked.revoke();
const ownCause = new Error('its own cause');
ownCause.cause = ownCause;

const THROWN = [
  ...[undefined, null, '', 0, 1n, Symbol('s'), cycle, Object.create(null), revoked.proxy, ownCause],
  ...['a\0b', '\ud83d', '\ude00x', `${'a'.repeat(299)}😀`, '\\u0000', '\x1d\x1e\x1f', "'; --$1"].map(
    (text) => new Error(text),
  ),
  new Error('x'.repeat(10_000_000)),
  { body: 'y'.repeat(10_000_000) },
  Buffer.alloc(1_000_000),
  Object.defineProperty(new Error(), 'message', { get: fail }),
  Object.assign(new Error(), { message: cycle }),
  { toString: fail, toJSON: fail, [Symbol.for('nodejs.util.inspect.custom')]: fail },
  new AggregateError([new Error('\0')]),
  new GiveUp('\0\ud800'),
  new RetryAfter(0),
];

const PAYLOADS = [
  ...['\0', '\ud800', 'a\udfffb', '\\u0000', '\x1d\x1e\x1f', '123', '', 'null', '😀', '\u2028', "'; --$1"],
  ...[[], {}, 0, false, null, 1e308, 5e-324, 2 ** 53, [[]], [null], { '\0': '\0', '': 1 }, { b: 1, a: 2 }],
  JSON.parse('{"__proto__":{"polluted":true}}'),
  'é'.repeat(500_000),
  ...fc
    .sample(fc.jsonValue({ stringUnit: 'binary' }), { seed: 4, numRuns: 100 })
    .map((value) => JSON.parse(JSON.stringify(value))),
];
const texts = (values) => values.map((value) => JSON.stringify(value));

describe.concurrent('awkward values', () => {
  eachStore('whatever a handler throws', (store) => {
    scenario('is a failed attempt with short, well-formed text', async (scene) => {
      const queues = {
        jobs: { subscribe: 'job', retry: { delays: [1] }, deadTopic: 'dead' },
        morgue: { subscribe: 'dead' },
      };
      const { post, errors } = await scene.open(await store.database(), { queues });
      await post.publishMany(jobs(THROWN.length));
      post.work({
        morgue() {},
        jobs({ data, attempt }) {
          if (attempt === 1) throw THROWN[data];
          return Promise.reject(THROWN[data]);
        },
      });
      await reach(post, 'delivered', THROWN.length);
      const dead = await reach(post, 'dead', THROWN.length);
      for (const { error } of dead.flatMap(({ history }) => history)) {
        expect(error).toMatch(/^[^\0]{1,300}$/);
        expect(error.isWellFormed()).toBe(true);
      }
      expect(errors).toEqual([]);
    });

    scenario('or leaves as a note or as progress, it can be stored and cancelled', async (scene) => {
      const queues = { jobs: { subscribe: 'job', secrets: true } };
      const { post, errors } = await scene.open(await store.database(), { queues });
      const left = ['\0', '\ud800', '\\u0000', 'x'.repeat(10_000_000), cycle, 1n];
      await post.publishMany(jobs(left.length, { secret: { code: 'c0de' } }));
      await post.runDue({
        jobs(delivery) {
          delivery.note(left[delivery.data]);
          delivery.progress = left[delivery.data];
          throw new Error('no');
        },
      });
      expect(await post.deliveries.cancel({ queue: 'jobs' })).toEqual({ cancelled: left.length, running: 0 });
      for (const { history } of await items(post)) expect(history[0].note).toMatch(/^[^\0]{1,300}$/);
      expect(errors).toEqual([]);
    });
  });

  eachStore('a payload', (store) => {
    scenario("comes back exactly, by every path, and the caller's transaction survives", async (scene) => {
      const database = await store.database();
      const queues = { jobs: { subscribe: 'job', deadTopic: 'dead' }, morgue: { subscribe: 'dead' } };
      const { post, errors } = await scene.open(database, { queues });
      const { tx, run } = await scene.connect(database);
      const headers = { '\0': '\ud800\x1e' };
      await run('create table orders (id integer)');
      await run('begin');
      for (const data of PAYLOADS) await post.publish('job', data, { tx, headers });
      for (const refused of [{ key: '\0' }, { tenant: '\ud800' }, { idempotencyKey: '\x1e' }]) {
        await expect(async () => post.publish('job', 1, { tx, ...refused })).rejects.toMatchObject({
          name: 'PostriderError',
        });
      }
      await run('insert into orders values (1)');
      await run('commit');
      await Promise.all(PAYLOADS.map((data) => post.publish('job', data, { headers })));

      const [got, buried] = [[], []];
      post.work({
        morgue: ({ data }) => buried.push(data),
        jobs(delivery) {
          got.push([delivery.data, delivery.headers]);
          throw new GiveUp('no');
        },
      });
      const sent = [...PAYLOADS, ...PAYLOADS];
      await reach(post, 'delivered', sent.length);
      expect(texts(got).sort()).toEqual(texts(sent.map((data) => [data, headers])).sort());
      expect(texts(buried).sort()).toEqual(texts(sent).sort());
      const listed = await items(post, { queue: 'jobs' });
      expect(texts(listed.map(({ data }) => data))).toEqual(texts(sent));
      expect(await sql(database, 'select id from orders')).toEqual([{ id: 1 }]);
      expect(errors).toEqual([]);
    });
  });
});
