import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { inspect } from 'node:util';
import { batch, GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { events, items, open, openAtRest } from '../support/post.js';
import {
  eventually,
  fail,
  hang,
  impatientClock,
  numbered,
  outcomes,
  queuesNamed,
  refused,
  states,
} from '../support/scenes.js';
import { stalling } from '../support/staging.js';
import { eachStore, onSqlite } from '../support/stores.js';

const queues = queuesNamed(['a', 'b'], { retry: { attempts: 1 } });

onSqlite('around', (store) => {
  /** The states in which two deliveries end. */
  async function ends(a, around) {
    const { post } = await openAtRest(store, { queues });
    await post.publishMany(numbered(2, 'a'));
    await post.runDue({ a }, { around });
    return states(post);
  }
  const half = batch({ size: 2 }, (all) => all.map(({ data }) => data === 1 && new Error('No')));

  test('gives handlers and batches its context', async () => {
    const { post, clock } = await openAtRest(store, { queues });
    await post.publishMany([...numbered(1, 'a', { tenant: 't' }), ...numbered(2, 'b', { tenant: 'u' })]);
    const context = new AsyncLocalStorage();
    const seen = [];
    const note = () => nextTurn().then(() => void seen.push(context.getStore()));
    const around = ({ tenant, data }, next, all) => context.run([tenant, data, all?.length], next);
    post.work({ a: note, b: batch({ size: 2, wait: '1s' }, note) }, { around });
    await clock.advance('1s');
    expect(seen.sort()).toEqual([
      ['t', 0, undefined],
      ['u', 0, 2],
    ]);
  });

  test.each([
    ['a plain function', (_, next) => void next()],
    ['an async function', async (_, next) => void next()],
    ['one that waits for something else', (_, next) => nextTurn(next())],
  ])('loses no failure when %s forgets to wait for `next`', async (_, around) => {
    expect(await ends(fail, around)).toEqual(['dead', 'dead']);
    expect(await ends(() => nextTurn().then(fail), around)).toEqual(['dead', 'dead']);
    expect(await ends(half, around)).toEqual(['delivered', 'dead']);
  });

  test('may catch a failure, throw its own, or skip the handler', async () => {
    const catching = async (_, next) => {
      try {
        await next();
      } catch {}
    };
    expect(await ends(fail, catching)).toEqual(['delivered', 'delivered']);
    expect(
      await ends(
        () => {},
        (_, next) => next().then(fail),
      ),
    ).toEqual(['dead', 'dead']);
    expect(await ends(fail, () => {})).toEqual(['delivered', 'delivered']);
  });

  test('may call the handler again, and the last call counts', async () => {
    let calls = 0;
    const flaky = batch({ size: 2 }, (all) => (calls++ === 0 ? fail() : half.handle(all)));
    expect(await ends(flaky, (_, next) => next().catch(next))).toEqual(['delivered', 'dead']);
  });

  test('must be a function', async () => {
    const { post } = await open(store, { queues });
    await refused(() => post.work({}, { around: [] }), 'INVALID_OPTION', 'around');
  });
});

eachStore("a handler's failure", (store) => {
  class Declined extends Error {}

  test('reaches events as `cause`, and the log with its stack', async () => {
    const { post, logs } = await open(store, { queues });
    const thrown = new Declined('No');
    const heard = Promise.all([events(post, 'failed'), events(post, 'dead')]);
    await post.publish('a', 1);
    post.work({ a: () => Promise.reject(thrown) });
    for (const [{ cause }] of await heard) expect(cause).toBe(thrown);
    expect(logs).toMatchObject([{ level: 'error', stack: expect.stringContaining('around.test.ts') }]);
  });

  test('shows no secret in the log, or in an event that is printed', async () => {
    const { post, logs } = await open(store, { queues: queuesNamed(['a'], { secrets: true }) });
    const heard = events(post, 'dead');
    await post.publish('a', 1, { secret: { code: 'hush-hush' } });
    post.work({ a: ({ secret }) => Promise.reject(new GiveUp(`Bad ${secret.code}`)) });
    const [event] = await heard;
    expect([event.cause.message, logs[0].stack]).toEqual(['Bad hush-hush', expect.stringContaining('Bad [secret]')]);
    expect(inspect([logs, event], { depth: 9 })).not.toContain('hush-hush');
  });

  test('has a time-out as its `cause`', async () => {
    const { post, clock } = await openAtRest(store, { queues, clock: impatientClock() });
    const heard = events(post, 'dead');
    await post.publish('a', 1);
    post.work({ a: hang });
    await clock.advance('5m');
    expect(await heard).toMatchObject([{ cause: { code: 'TIMEOUT' } }]);
  });
});

eachStore('what a handler leaves', (store) => {
  test('`result` is listed for the attempt that succeeds, in a batch too', async () => {
    const { post, clock } = await openAtRest(store, { queues: queuesNamed(['a', 'b']) });
    await post.publishMany([...numbered(2, 'a'), ...numbered(2, 'b')]);
    post.work({
      a(delivery) {
        if (delivery.attempt === 1) delivery.result = { text: 'é\0"', zero: 0 };
        if (delivery.attempt === delivery.data) fail();
        return 'not stored';
      },
      b: batch({ size: 2 }, (all) => all.forEach((one) => void Object.assign(one, { result: one.data ? null : 0 }))),
    });
    await clock.advance('1h');
    expect((await items(post)).map(({ result }) => result)).toEqual([{ text: 'é\0"', zero: 0 }, undefined, 0, null]);
  });

  test('a `result` that cannot be stored fails the attempt, and says why', async () => {
    const { post } = await open(store, { queues });
    await post.publishMany(numbered(2, 'a'));
    await post.runDue({
      a: (delivery) => Object.assign(delivery, { result: delivery.data ? 1n : 'x'.repeat(65_536) }),
    });
    const listed = await items(post);
    expect(listed.map(outcomes)).toEqual([['dead'], ['dead']]);
    for (const { history } of listed) expect(history[0].error).toContain('result');
  });

  test('`progress` is listed while it runs, and gone once it is delivered', async () => {
    const { post } = await open(store, { queues });
    const a = stalling();
    await post.publish('a', 1);
    post.work({ a });
    const { delivery, succeed } = await a.call(1);
    delivery.progress = { done: 3 };
    await eventually(async () =>
      expect(await items(post)).toMatchObject([{ state: 'running', progress: { done: 3 } }]),
    );
    succeed();
    await eventually(async () => expect(await states(post)).toEqual(['delivered']));
    expect((await items(post))[0].progress).toBeUndefined();
  });
});
