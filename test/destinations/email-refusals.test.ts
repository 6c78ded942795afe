import fc from 'fast-check';
import { email } from 'postrider/email';
import { describe, expect, test } from 'vitest';
import { items, open, openAtRest } from '../support/post.js';
import { range } from '../support/scenes.js';
import { startSmtp } from '../support/smtp.js';
import { eachStore, type Store } from '../support/stores.js';
import { attempt, closing, deliveryOf } from './attempts.js';

const letter = { from: 'shop@example.com', to: '{{ data }}@example.net', subject: 'Hello', text: 'Hello' };
const queues = { mail: { subscribe: 'mail', retry: { attempts: 2 } } };
const sqlite: Store = { kind: 'sqlite', database: async () => ':memory:' };
const REJECTED = '550 5.7.1 Recipient address rejected';
const QUOTA = '550 5.4.5 Daily sending quota exceeded';
const names = (prefix: string, count: number) => range(count).map((n) => `${prefix}${n}`);
const rejectBad = ({ address }) => (address.startsWith('bad') ? `${REJECTED}: <${address}>` : undefined);
const got = (server) => server.received.flatMap(({ recipients }) => recipients);

async function scene(store = sqlite, options = {}) {
  const opened = await openAtRest(store, { queues });
  const { post, clock } = opened;
  const server = await startSmtp();
  const handlers = () => ({ mail: email({ smtp: server.url, ...letter, ...options }) });
  const publish = async (...list: string[]) => {
    await post.publishMany(list.map((data) => ({ topic: 'mail', data })));
    await clock.advance();
  };
  const counts = async () => {
    const tally = {};
    for (const { state } of await items(post)) tally[state] = (tally[state] ?? 0) + 1;
    return tally;
  };
  return { ...opened, server, handlers, publish, counts };
}

/** Lets the server take this many more mails. */
function allow(server, count: number) {
  let left = count;
  server.replies.DATA = () => (left-- > 0 ? undefined : QUOTA);
}

describe("the account's fault", () => {
  test.each([
    ['DATA', QUOTA],
    ['DATA', '554 Message rejected: Email address is not verified'],
    ['DATA', '454 Throttling failure: Daily message quota exceeded'],
    ['RCPT', '553 5.1.8 Sender address rejected'],
    ['RCPT', '550 5.1.1 <Shop@example.com>: No such user'],
    ['RCPT', '451 Anything else'],
  ])('%s "%s" kills nothing, is probed gently, and all go once it is mended', async (step, reply) => {
    const { post, clock, server, handlers, publish, counts } = await scene();
    post.work(handlers());
    await publish('first');
    server.replies[step] = reply;
    await publish(...names('c', 20));
    await clock.advance('10m');
    expect(await counts()).toEqual({ delivered: 1, waiting: 20 });
    expect(server.senders.length).toBeLessThan(21 + 30);
    server.replies[step] = undefined;
    await clock.advance('1m');
    expect(await items(post)).toMatchObject(Array(21).fill({ state: 'delivered', attempts: 1 }));
    expect(server.received).toHaveLength(21);
  });

  test('a quota that is smaller than the backlog, and that new mail shares, kills nothing', async () => {
    const { post, clock, server, handlers, publish, counts } = await scene();
    post.work(handlers());
    allow(server, 3);
    await publish(...names('c', 12));
    await publish('last');
    for (const round of range(3)) {
      await clock.advance('2m');
      allow(server, round + 1);
      await publish(`new${round}`);
      await clock.advance('20s');
      await publish(`late${round}`);
    }
    await clock.advance('2m');
    allow(server, 100);
    await clock.advance('1m');
    expect(await counts()).toEqual({ delivered: 19 });
  });

  test("one tenant's unverified domain neither holds another's mail nor dies of its success", async () => {
    const { post, clock, server, handlers, publish, counts } = await scene(sqlite, { from: 'shop@{{ data }}.example' });
    server.replies.MAIL = ({ mailFrom }) => (mailFrom.address.includes('new') ? '550 Not verified' : undefined);
    post.work(handlers());
    await publish(...names('new', 5));
    await publish('old');
    expect(got(server)).toEqual(['old@example.net']);
    await clock.advance('3m');
    server.replies.MAIL = undefined;
    await clock.advance('1m');
    expect(await counts()).toEqual({ delivered: 6 });
  });

  test('a lone mail is tried ever more rarely, and spends attempts after three days', async () => {
    let tries = 0;
    const refusal = { command: 'DATA', response: QUOTA };
    const send = (_mail, done) => done(Object.assign(new Error(`${QUOTA} ${++tries}`), refusal));
    const handler = email({ smtp: { name: 'Refuser', version: '1', send }, ...letter });
    const delivery = deliveryOf('c', { note() {} });
    let waited = 0;
    for (;;) {
      const thrown = await handler(delivery).catch((error) => error);
      if (thrown.name !== 'Snooze') break;
      waited += thrown.wait;
    }
    expect(waited / 86_400_000).toBeCloseTo(3, 2);
    expect(tries).toBeLessThan(3 * 24 * 35);
    expect(await attempt(handler, delivery)).toMatch(/^Error: 550/);
  });
});

eachStore("one recipient's fault", (store) => {
  test('holds no other mail, and is dead once other mail has got through', async () => {
    const { post, clock, server, handlers, publish, counts } = await scene(store);
    server.replies.RCPT = rejectBad;
    post.work(handlers());
    await publish(...names('bad', 40));
    await clock.advance('2m');
    expect(await counts()).toEqual({ waiting: 40 });
    await publish('good');
    expect(got(server)).toEqual(['good@example.net']);
    await clock.advance('30s');
    expect(await counts()).toEqual({ delivered: 1, dead: 40 });
    expect((await items(post, { state: 'dead' }))[0].history.at(-1).error).toContain(REJECTED);
  });

  test('is told from a mended account by two workers, and across restarts', async () => {
    const { post, database, clock, server, handlers, publish, counts } = await scene(store);
    const other = await open(store, { database, clock });
    const start = () => [post.work(handlers()), other.post.work(handlers())];
    const workers = start();
    server.replies.RCPT = () => '554 5.7.1 Account suspended';
    await publish('bad0', ...names('c', 8));
    await clock.advance('1m');
    await Promise.all(workers.map((worker) => worker.stop()));
    start();
    await clock.advance('1m');
    expect(await counts()).toEqual({ waiting: 9 });
    server.replies.RCPT = rejectBad;
    await clock.advance('1m');
    for (const n of range(6)) {
      await publish(...names(`more${n}-`, 3));
      await clock.advance('30s');
    }
    expect(await counts()).toEqual({ delivered: 26, dead: 1 });
  });
});

test('under runDue, with a new handler for each run, a refused mail dies beside one that gets through', async () => {
  const { post, clock, server, handlers, publish, counts } = await scene();
  server.replies.RCPT = rejectBad;
  await publish('bad');
  for (const _ of range(3)) {
    await post.runDue(handlers());
    await clock.advance('1m');
  }
  expect(await counts()).toEqual({ waiting: 1 });
  await publish('good');
  await post.runDue(handlers());
  expect(await counts()).toEqual({ delivered: 1, dead: 1 });
});

test.each([
  ['554 5.7.1 Spam', 1],
  ['451 4.3.0 Try later', 2],
])('content that alone gets "%s" ends dead after %i attempts', async (reply, attempts) => {
  const { post, clock, server, handlers, publish } = await scene();
  server.replies.DATA = ({ rcptTo }) => (rcptTo[0].address.startsWith('bad') ? reply : undefined);
  post.work(handlers());
  await publish('bad');
  await publish('good');
  await clock.advance('2m');
  expect(await items(post, { state: 'dead' })).toMatchObject([{ data: 'bad', attempts }]);
});

test('several mails that are refused alike after the body die only once the evidence has stood for a while', async () => {
  const { post, clock, server, handlers, publish, counts } = await scene();
  server.replies.DATA = ({ rcptTo }) => (rcptTo[0].address.startsWith('bad') ? '554 5.7.1 Spam' : undefined);
  post.work(handlers());
  await publish(...names('bad', 10));
  await publish('good');
  await clock.advance('4m');
  expect(await counts()).toEqual({ delivered: 1, waiting: 10 });
  await clock.advance('2m');
  expect(await counts()).toEqual({ delivered: 1, dead: 10 });
});

describe('many recipients', () => {
  const everybody = names('c', 1000).map((name) => `${name}@example.net`);
  const mailer = (server) => closing(email({ smtp: server.url, ...letter, compose: ({ data }) => ({ to: data }) }));

  test.each([
    ['RCPT', '452 4.5.3 Too many recipients', 100],
    ['RCPT', '550 No more', 333],
    ['RCPT', '421 Too many', 100],
    ['DATA', '554 Recipient count exceeds 50', 50],
  ])('all get it once in one attempt, though %s answers "%s" past %i', async (step, reply, most) => {
    const server = await startSmtp();
    server.replies[step] = ({ rcptTo }) => (rcptTo.length + (step === 'RCPT' ? 1 : 0) > most ? reply : undefined);
    const delivery = deliveryOf(everybody);
    const handler = closing(email({ smtp: server.url, ...letter, compose: ({ data }) => ({ to: [], bcc: data }) }));
    expect(await attempt(handler, delivery)).toBe('delivered');
    expect(got(server).sort()).toEqual(everybody.toSorted());
  });

  test('who exist get it, though the server hangs up on a connection that names 20 who do not', async () => {
    const server = await startSmtp();
    const errors = new WeakMap();
    server.replies.RCPT = ({ address, rcptTo }) => {
      if (!address.startsWith('bad')) return undefined;
      errors.set(rcptTo, (errors.get(rcptTo) ?? 0) + 1);
      return errors.get(rcptTo) > 20 ? '421 4.7.0 Too many errors' : '550 5.1.1 No such user';
    };
    const list = range(40).map((n) => `${n % 4 ? 'bad' : 'c'}${n}@example.net`);
    expect(await attempt(mailer(server), deliveryOf(list))).toBe('delivered');
    expect(got(server)).toEqual(list.filter((address) => address.startsWith('c')));
  });

  test('all get it, though the server hangs up past 10, and it is an outage if it hangs up on one', async () => {
    const server = await startSmtp();
    let most = 0;
    server.replies.RCPT = ({ rcptTo }) => (rcptTo.length >= most ? '421 Closing' : undefined);
    const [handler, delivery] = [mailer(server), deliveryOf(everybody.slice(0, 45))];
    expect(await attempt(handler, delivery)).toMatch(/^Outage/);
    expect(server.senders.length).toBeLessThan(5);
    most = 10;
    expect(await attempt(handler, delivery)).toBe('delivered');
    expect(got(server)).toEqual(everybody.slice(0, 45));
  });

  test('who are cut off by a quota get it later, and the others not again', async () => {
    const server = await startSmtp();
    let quota = 950;
    server.replies.RCPT = () => (quota-- > 0 ? undefined : QUOTA);
    const [handler, delivery] = [mailer(server), deliveryOf(everybody)];
    expect(await attempt(handler, delivery)).toMatch(/^Snooze/);
    expect(JSON.stringify(delivery.progress).length).toBeLessThan(16_384);
    quota = 1000;
    expect(await attempt(handler, delivery)).toBe('delivered');
    expect(got(server)).toEqual(everybody);
  });

  test('whatever the limit and whoever is refused, the others get it exactly once', async () => {
    const server = await startSmtp();
    const holds = async (most: number, bad: boolean[]) => {
      server.received.length = 0;
      server.replies.RCPT = (envelope) => (envelope.rcptTo.length >= most ? '452 Enough' : rejectBad(envelope));
      const list = bad.map((is, n) => `${is ? 'bad' : 'c'}${n}@example.net`);
      const outcome = await attempt(mailer(server), deliveryOf(list));
      expect(outcome).toMatch(bad.includes(true) ? /^delivered|^Snooze/ : /^delivered/);
      expect(got(server).sort()).toEqual(list.filter((_, n) => !bad[n]).sort());
    };
    const lists = fc.array(fc.boolean(), { minLength: 1, maxLength: 12 });
    await fc.assert(fc.asyncProperty(fc.integer({ min: 1, max: 5 }), lists, holds), { seed: 1, numRuns: 10 });
  });
});
