import { GiveUp, RetryAfter, Snooze } from 'postrider';
import { expect, test } from 'vitest';
import { items, openAtRest } from '../support/post.js';
import { fail, hang, impatientClock, numbered, outcomes, queuesNamed, seconds } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const raise = (thrown) => () => Promise.reject(thrown);

eachStore('outcomes', (store) => {
  /** Follows one delivery for two days. Each call runs the next step, and the last step repeats. */
  async function follow(options, steps, clock?) {
    const opened = await openAtRest(store, { clock, queues: queuesNamed(['a'], options) });
    const calls = [];
    const times = [];
    await opened.post.publish('a', 1);
    opened.post.work({
      a(delivery) {
        times.push(seconds(opened.clock));
        return steps[Math.min(calls.push(delivery), steps.length) - 1](delivery);
      },
    });
    await opened.clock.advance('2d');
    expect(opened.errors).toEqual([]);
    const [item] = await items(opened.post);
    const waits = times.slice(1).map((time, n) => time - times[n]);
    return { item, calls, waits, attempts: calls.map(({ attempt }) => attempt) };
  }

  test('by default it waits 30 s, then 1, 2 and 4 min, each up to a tenth longer, and is then dead', async () => {
    const { item, calls, waits, attempts } = await follow({}, [fail]);
    expect(attempts).toEqual([1, 2, 3, 4, 5]);
    for (const [n, least] of [30, 60, 120, 240].entries()) {
      expect(waits[n]).toBeGreaterThanOrEqual(least);
      expect(waits[n]).toBeLessThanOrEqual(least * 1.1 + 0.002);
    }
    expect(calls.map(({ id }) => id)).toEqual(Array(5).fill(item.id));
    expect(item).toMatchObject({ state: 'dead', attempts: 5, history: Array(5).fill({ error: 'It broke' }) });
  });

  test.each([
    [{ attempts: 10, jitter: 0 }, [30, 60, 120, 240, 480, 960, 1920, 3600, 3600]],
    [{ delay: '1s', factor: 3, maxDelay: '10s', jitter: 0 }, [1, 3, 9, 10]],
    [{ delays: ['5s', 1000, '2h'] }, [5, 1, 7200]],
    [{ delays: [] }, []],
    [{ attempts: 1 }, []],
  ])('retry: %j waits %j', async (retry, waits) => {
    expect(await follow({ retry }, [fail])).toMatchObject({ waits, item: { state: 'dead' } });
  });

  test('success keeps the earlier errors and notes', async () => {
    const steps = [({ note }) => fail(note('450 Busy')), ({ note }) => note('250 OK')];
    const { item } = await follow({ retry: { jitter: 0 } }, steps);
    expect(item).toMatchObject({ state: 'delivered', attempts: 2 });
    expect(item.history).toMatchObject([
      { at: new Date('2030-01-01T00:00:00Z'), outcome: 'failed', attempt: 1, error: 'It broke', note: '450 Busy' },
      { at: new Date('2030-01-01T00:00:30Z'), outcome: 'delivered', attempt: 2, note: '250 OK' },
    ]);
  });

  test('an error is cut to 300 characters, and anything may be thrown', async () => {
    const thrown = [new Error('x'.repeat(1000)), 'text', { status: 503 }, null];
    const { item } = await follow({ retry: { attempts: 4 } }, thrown.map(raise));
    expect(item.history.map(({ error }) => error)).toEqual(['x'.repeat(300), 'text', '{ status: 503 }', 'null']);
  });

  test('RetryAfter with atLeast only lengthens the wait', async () => {
    const asking = (wait) => raise(new RetryAfter(wait, 'Busy', { atLeast: true }));
    const { waits } = await follow({ retry: { delays: ['1h', '1h'] } }, [asking('1s'), asking('2h'), asking('1s')]);
    expect(waits).toEqual([3600, 7200]);
  });

  test('RetryAfter sets the wait and spends an attempt', async () => {
    const { item, waits } = await follow({ retry: { attempts: 3 } }, [raise(new RetryAfter('5h'))]);
    expect([waits, item.state, item.attempts]).toEqual([[18_000, 18_000], 'dead', 3]);
  });

  test('GiveUp is dead at once', async () => {
    const { item } = await follow({}, [raise(new GiveUp('No such user'))]);
    expect(item).toMatchObject({ state: 'dead', attempts: 1, history: [{ outcome: 'dead', error: 'No such user' }] });
  });

  test('Snooze spends no attempt, however often, and the history stays short', async () => {
    const steps = [fail, ...Array(70).fill(raise(new Snooze('10m'))), () => {}];
    const { item, waits, attempts } = await follow({ retry: { delays: ['1s'] } }, steps);
    expect(waits).toEqual([1, ...Array(70).fill(600)]);
    expect(attempts).toEqual([1, ...Array(71).fill(2)]);
    expect([item.state, item.attempts, item.history[0].error]).toEqual(['delivered', 2, 'It broke']);
    expect(item.history.length).toBeLessThanOrEqual(50);
  });

  test('progress reaches the next attempt, and a bad value does not destroy the last', async () => {
    const found = [];
    const leave = (progress, thrown) => (delivery) => {
      found.push(delivery.progress);
      if (progress !== undefined) delivery.progress = progress;
      throw thrown ?? new Error('Again');
    };
    const page = { page: '\0\ud800' };
    const steps = [leave(0), leave(page, new Snooze(1)), leave(), leave(new Map()), leave('x'.repeat(1e5)), leave()];
    await follow({}, steps);
    expect(found).toEqual([undefined, 0, page, page, page, page]);
  });

  test.each([
    [undefined, 300],
    ['2s', 2],
  ])('at a timeout of %s the signal aborts and the attempt has failed', async (timeout, after) => {
    const options = { timeout, retry: { delays: ['1s'] } };
    const { item, calls, waits } = await follow(options, [hang, () => {}], impatientClock());
    expect(waits).toEqual([after + 1]);
    expect(calls.map(({ signal }) => signal.reason?.code)).toEqual(['TIMEOUT', undefined]);
    expect(outcomes(item)).toEqual(['failed', 'delivered']);
  });

  test('what a handler does after its time-out changes nothing', async () => {
    const late = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve));
    const steps = [late, (delivery) => late(delivery).then(raise(new GiveUp('Late'))), late];
    const { item } = await follow({ retry: { attempts: 3 } }, steps, impatientClock());
    expect(item).toMatchObject({
      state: 'dead',
      history: Array(3).fill({ error: expect.stringMatching('timed out') }),
    });
  });

  test('deliveries of one message end independently', async () => {
    const { post, clock } = await openAtRest(store, { queues: queuesNamed(['good', 'bad'], { subscribe: 'x' }) });
    await post.publishMany(numbered(20, 'x'));
    post.work({ good() {}, bad: fail });
    await clock.advance('1h');
    expect(await items(post, { queue: 'good' })).toMatchObject(Array(20).fill({ state: 'delivered', attempts: 1 }));
    expect(await items(post, { queue: 'bad' })).toMatchObject(Array(20).fill({ state: 'dead', attempts: 5 }));
  });

  test('due time is fixed at publish, and the retry policy is read at each attempt', async () => {
    const { post, clock, database } = await openAtRest(store, { queues: queuesNamed(['a'], { delay: '10s' }) });
    const times = [];
    post.work({ a: () => fail(times.push(seconds(clock))) });
    await post.publish('a', 1);
    const changed = { subscribe: 'b', delay: '1s', ttl: '1s', retry: { delays: ['7s'] } };
    await openAtRest(store, { clock, database, queues: { a: changed } });
    await clock.advance('1h');
    expect(times).toEqual([10, 17]);
  });
});
