import Database from 'better-sqlite3';
import { batch, GiveUp, Outage, Postrider, RetryAfter, Snooze } from 'postrider';
import { email } from 'postrider/email';
import { Mailbox, published, runHandler, TestClock, testDelivery } from 'postrider/testing';
import { describe, expect, test } from 'vitest';
import { open } from './support/post.js';
import { eachStore } from './support/stores.js';

const survey = { from: 'shop@example.com', to: '{{ data.email }}', subject: 'How was it?', text: 'Tell us.' };

test('the survey goes out after three hours', async () => {
  const [clock, smtp] = [new TestClock(), new Mailbox()];
  const queues = { survey: { subscribe: 'order/paid', delay: '3h' } };
  const post = await Postrider.open({ database: ':memory:', clock, queues });
  post.work({ survey: email({ ...survey, smtp }) });
  await post.publish('order/paid', { email: 'customer@example.com' });

  await clock.advance('2h59m59s999ms');
  expect(smtp.messages).toEqual([]);
  await clock.advance('1ms');
  expect(smtp.to('customer@example.com')).toMatchObject([{ subject: 'How was it?' }]);
  await post.close();
});

eachStore('published', (store) => {
  test('gives each message once, in order, across pages', async () => {
    const { post } = await open(store, { queues: { a: { subscribe: '>' }, b: { subscribe: 'order/*' } } });
    const { id } = await post.publish('hello', { at: new Date(0) }, { key: 'k', tenant: 't', headers: { h: '1' } });
    const numbers = Array.from({ length: 600 }, (_, n) => n);
    await post.publishMany(numbers.map((data) => ({ topic: 'order/paid', data })));
    await post.runDue({ a() {} });

    const [first, ...rest] = await published(post);
    const data = { at: '1970-01-01T00:00:00.000Z' };
    expect(first).toEqual({ id, topic: 'hello', data, key: 'k', tenant: 't', headers: { h: '1' }, queues: ['a'] });
    expect(rest.map((message) => [message.data, message.queues])).toEqual(numbers.map((n) => [n, ['a', 'b']]));
    expect(await published(post, { key: 'k' })).toEqual([first]);
  });

  test('never passes over a message that no queue took', async () => {
    const { post } = await open(store, { queues: { a: { subscribe: 'a' } } });
    await post.publish('b', 1);
    await expect(published(post)).rejects.toThrow('No queue took "b"');
    await expect(published(post, { topic: 'b' })).rejects.toThrow('No queue took "b"');
    expect([await published(post, { topic: 'a' }), await published(post, { queue: 'a' })]).toEqual([[], []]);
  });
});

describe('runHandler', () => {
  test.each([
    [new Error('no'), { outcome: 'failed' }],
    [undefined, { outcome: 'failed' }],
    [new RetryAfter('1m'), { outcome: 'failed', wait: 60_000 }],
    [new Snooze('1s'), { outcome: 'snoozed', wait: 1000 }],
    [new GiveUp('never'), { outcome: 'dead' }],
    [new Outage('down'), { outcome: 'outage' }],
  ])('reports a thrown %s with what the handler left', async (error, expected) => {
    const handler = (delivery) => {
      delivery.note(`attempt ${delivery.attempt}`);
      delivery.progress += delivery.data;
      throw error;
    };
    const result = await runHandler(handler, { data: 2, attempt: 3, progress: 5 });
    expect(result).toEqual({ ...expected, error, notes: ['attempt 3'], progress: 7, completed: false });
  });

  test('runs a destination', async () => {
    const smtp = new Mailbox();
    const result = await runHandler(email({ ...survey, smtp }), { data: { email: 'customer@example.com' } });
    expect([result.outcome, smtp.messages[0].to]).toEqual(['delivered', ['customer@example.com']]);
  });

  test('completes as synchronously as the transaction', async () => {
    const db = new Database(':memory:');
    const handler = ({ complete }) => db.transaction(() => complete(db))();
    expect(await runHandler(handler, { data: null })).toMatchObject({ outcome: 'delivered', completed: true });
  });

  test('refuses a misspelt field', async () => {
    await expect(runHandler(() => {}, { data: 1, atempt: 2 })).rejects.toThrow('Did you mean "attempt"?');
  });
});

test('testDelivery makes distinct deliveries for a batch', () => {
  const { handle } = batch({ size: 2 }, (all) => [new Set(all.map(({ id }) => id)).size, all.map(({ json }) => json)]);
  expect(handle([testDelivery({ data: 'a' }), testDelivery({ data: [1] })])).toEqual([2, ['"a"', '[1]']]);
});
