import { existsSync, readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { batch, GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { caller, everyRow } from '../support/caller.js';
import { items, open, openAtRest } from '../support/post.js';
import { fail, refused, states } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const CANARY = 'canary-7f3a9c';
const secret = { link: `https://example.com/reset?token=${CANARY}&to=a b` };
const queues = {
  mail: { subscribe: 'reset', secrets: true, deadTopic: 'dead', retry: { attempts: 2 }, ttl: '1h' },
  audit: { subscribe: '>' },
};

eachStore('secrets', (store) => {
  test('only queues that ask see it, each has its own copy, and a replay has none', async () => {
    const { post, database } = await open(store, { queues: { ...queues, sms: queues.mail } });
    await post.publish('reset', 1, { secret });
    await post.queues.define('late', queues.mail);
    await post.queues.replay('late', { since: 0 });
    const seen = {};
    const look = (delivery) => {
      seen[delivery.queue] = delivery.secret;
      expect(JSON.stringify(delivery) + inspect(delivery)).not.toContain(CANARY);
    };
    await post.runDue({ mail: look, audit: look, late: look });
    expect(await everyRow(store, database)).toContain(CANARY);
    await post.runDue({ sms: look });
    expect(seen).toEqual({ mail: secret, sms: secret, audit: undefined, late: undefined });
    expect(await states(post)).not.toContain('waiting');
    expect(await everyRow(store, database)).not.toContain(CANARY);
  });

  test.each(['batch', 'digest'])('a note is scrubbed of every secret in its %s', async (kind) => {
    const digest = kind === 'digest' ? { wait: '1m' } : undefined;
    const { post, database, clock } = await openAtRest(store, {
      queues: { mail: { subscribe: 'reset', secrets: true, digest } },
    });
    const secrets = [{ code: `${CANARY}-1` }, { code: `${CANARY}-2` }, undefined];
    await post.publishMany(secrets.map((secret) => ({ topic: 'reset', data: 1, key: 'k', secret })));
    const noteAll = (members) => {
      const text = members.map(({ secret }) => secret?.code ?? 'none').join();
      for (const member of members) member.note(text, { reply: text });
    };
    await clock.advance('1m');
    await post.runDue({ mail: digest ? (latest) => noteAll(latest.digest) : batch({ size: 3 }, noteAll) });
    expect((await items(post)).map(({ history }) => history[0].note)).toEqual(Array(3).fill('[secret],[secret],none'));
    expect(await everyRow(store, database)).not.toContain(CANARY);
  });

  test('a publish whose secret would reach nobody is refused', async () => {
    const { post } = await open(store, { queues });
    await refused(post.publish('other', 1, { secret }), 'NO_SECRET_QUEUE', 'secrets: true');
    expect(await items(post)).toEqual([]);
  });

  const endings = {
    delivered: ({ post }) => post.runDue({ mail() {} }),
    'delivered in a transaction': async ({ post, database }) => {
      const { tx, sql } = await caller(store, database);
      await post.runDue({
        mail: ({ complete }) =>
          sql('BEGIN')
            .then(() => complete(tx))
            .then(() => sql('COMMIT')),
      });
    },
    dead: ({ post }) => post.runDue({ mail: ({ secret }) => Promise.reject(new GiveUp(`Refused ${secret.link}`)) }),
    expired: ({ post, clock }) => clock.advance('2h').then(() => post.runDue({})),
    cancelled: ({ post }) => post.deliveries.cancel({ queue: 'mail' }),
    'cancelled while it runs': ({ post }) =>
      post.runDue({ mail: ({ id }) => post.deliveries.cancel({ id }).then(fail) }),
  };

  test.each(Object.keys(endings))('no trace is left once it is %s', async (ending) => {
    const opened = await openAtRest(store, { queues });
    const { post, clock, database, logs } = opened;
    const heard = [];
    for (const name of ['delivered', 'failed', 'dead', 'expired', 'error']) post.on(name, (e) => heard.push(e));
    await post.publish('reset', 1, { secret });
    await post.runDue({
      mail(delivery) {
        delivery.progress = delivery.secret;
        delivery.note(`GET /?next=${encodeURIComponent(delivery.secret.link)}`);
        // The cut at 300 characters falls just after the canary, and before the secret's end.
        throw new Error('x'.repeat(253) + delivery.secret.link);
      },
    });
    expect(inspect(await items(post), { depth: 9 })).not.toContain(CANARY);
    await clock.advance('1m');
    await endings[ending](opened);
    expect(await states(post, { queue: 'mail' })).toEqual([ending.split(' ')[0]]);
    expect(await everyRow(store, database)).not.toContain(CANARY);
    expect(inspect([logs, heard], { depth: 9 })).not.toContain(CANARY);
    expect(await post.deliveries.redrive({ queue: 'mail' })).toMatchObject({ count: 0 });
    await post.close();
    for (const file of [database, `${database}-wal`].filter(existsSync)) {
      expect(readFileSync(file).includes(CANARY)).toBe(false);
    }
  });

  test.each(['worker', 'pull'])('a result is scrubbed of its secret, and is otherwise exact (%s)', async (consumer) => {
    const { post, database } = await open(store, { queues });
    await post.publish('reset', 1, { secret: { token: `${CANARY}"`, code: '481516' } });
    const others = ['\0\ud800"\\', 4815160, -1e-7, null, 'x'.repeat(400)];
    const quoting = ({ token, code }) => ({ url: `/?t=${token}`, [token]: Number(code), others });
    if (consumer === 'worker')
      await post.runDue({ mail: (delivery) => Object.assign(delivery, { result: quoting(delivery.secret) }) });
    else {
      const [{ receipt, secret }] = await post.pull.claim('mail');
      await post.pull.settle([{ receipt, outcome: 'ack', result: quoting(secret) }]);
    }
    const [{ result }] = await items(post, { queue: 'mail' });
    expect(result).toEqual({ url: '/?t=[secret]', '[secret]': '[secret]', others });
    expect(await everyRow(store, database)).not.toContain(CANARY);
  });

  test('a secret with quotes and line breaks is scrubbed from a thrown object too', async () => {
    const { post } = await open(store, { queues });
    await post.publish('reset', 1, { secret: { password: `${CANARY}"\\'\n` } });
    await post.runDue({ mail: ({ secret }) => Promise.reject({ sent: secret.password }) });
    expect((await items(post, { queue: 'mail' }))[0].history[0].error).not.toContain(CANARY);
  });

  test('a handler that clears its own copy does not switch the scrubbing off', async () => {
    const { post } = await open(store, { queues });
    await post.publish('reset', 1, { secret });
    await post.runDue({
      mail({ secret }) {
        const { link } = secret;
        Reflect.deleteProperty(secret, 'link');
        throw new Error(`Refused ${link}`);
      },
    });
    expect((await items(post, { queue: 'mail' }))[0].history[0].error).toBe('Refused [secret]');
  });
});
