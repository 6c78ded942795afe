import { existsSync, readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { GiveUp, Outage, Snooze } from 'postrider';
import { describe, expect } from 'vitest';
import { items } from '../support/post.js';
import { query } from '../support/postgres.js';
import { eachStore } from '../support/stores.js';
import { forever, isPostgres, reach, scenario, sql, until } from './scene.js';

const CANARY = 'canary7f3a';
const link = `https://example.com/reset?t=${CANARY}&to=o'brien "jr"\n+é`;

/** All that the database holds: its rows, or on SQLite the very bytes of its files. */
async function contents(database) {
  if (!isPostgres(database)) {
    return [database, `${database}-wal`].map((file) => existsSync(file) && readFileSync(file, 'latin1')).join();
  }
  return JSON.stringify(await query(database, "SELECT schema_to_xml('postrider', true, false, '')"));
}

const ECHOES = {
  plain: () => new Error(`550 refused ${link}`),
  'at the cut': () => new Error(`${'x'.repeat(255)}${link}`),
  cause: () => new Error('failed', { cause: new Error(link) }),
  json: () => new Error(JSON.stringify({ link })),
  object: () => ({ response: { body: link } }),
  url: () => new Error(encodeURIComponent(link)),
  form: () => new Error(String(new URLSearchParams({ link }))),
  html: () => new Error(link.replaceAll('&', '&amp;').replaceAll('"', '&quot;').replaceAll("'", '&#39;')),
  text: () => link,
  hopeless: () => new GiveUp(link),
};

describe.concurrent('secrets', () => {
  eachStore('a secret', (store) => {
    scenario('leaves no trace after any end, however it is echoed', async (scene) => {
      const database = await store.database();
      const queues = {
        codes: { subscribe: 'code', secrets: true, retry: { delays: [1] }, deadTopic: 'dead', cancelOn: 'stop' },
        hung: { subscribe: 'hung', secrets: true, retry: { attempts: 1 }, timeout: 50 },
        down: { subscribe: 'down', secrets: true },
        removed: { subscribe: 'removed', secrets: true },
        audit: { subscribe: '>' },
      };
      const { post, logs } = await scene.open(database, { queues });
      const heard = [];
      for (const name of ['delivered', 'failed', 'dead', 'expired', 'error'])
        post.on(name, (event) => heard.push(event));
      // A lane each, so that none waits for another's troubles.
      const send = (topic, key, options = {}) =>
        post.publish(topic, key, { key, tenant: key, secret: { link }, ...options });
      for (const key of [...Object.keys(ECHOES), 'delivered', 'snoozed', 'running']) await send('code', key);
      await send('code', 'expired', { at: 0, ttl: 1 });
      for (const key of ['replaced', 'stopped']) await send('code', key, { delay: '1h' });
      for (const topic of ['hung', 'down', 'removed']) await send(topic, topic);
      expect(await contents(database)).toContain(CANARY);

      const leave = (delivery) => {
        heard.push(inspect(delivery), JSON.stringify(delivery));
        delivery.note(`250 ${delivery.secret.link}`);
        delivery.progress = delivery.secret;
      };
      post.work({
        audit: (delivery) => heard.push(delivery.secret, delivery.data, delivery.headers),
        hung: (delivery) => leave(delivery) ?? forever,
        down: () => Promise.reject(new Outage(link)),
        async codes(delivery) {
          const { data, signal, attempt } = delivery;
          if (attempt === 1) leave(delivery);
          if (data === 'snoozed') throw new Snooze('1h');
          if (data === 'running')
            await new Promise((_, reject) => signal.addEventListener('abort', () => reject(link)));
          if (ECHOES[data]) throw ECHOES[data]();
        },
      });
      await reach(post, 'dead', Object.keys(ECHOES).length + 1);
      for (const key of ['snoozed', 'down']) {
        await until(async () => expect((await items(post, { key, state: 'waiting' }))[0].history).not.toEqual([]));
      }
      const waiting = await items(post);
      await post.publish('code', 'newer', { key: 'replaced', tenant: 'replaced', replace: true, delay: '1h' });
      await post.publish('stop', null, { key: 'stopped', tenant: 'stopped' });
      for (const key of ['snoozed', 'running', 'down']) await post.deliveries.cancel({ key });
      await post.queues.remove('removed', { force: true });
      await until(async () =>
        expect((await items(post)).filter(({ secretState }) => secretState === 'present')).toEqual([]),
      );
      expect(await post.deliveries.redrive({ queue: 'codes' })).toMatchObject({ count: 0 });

      const traces = (things) =>
        things.map((one) => inspect(one, { depth: null })).filter((text) => text.includes(CANARY));
      const errors = (await items(post)).flatMap(({ key, history }) => history.map(({ error }) => [key, error]));
      expect(traces(errors)).toEqual([]);
      expect(traces([...waiting, ...(await items(post)), ...logs, ...heard])).toEqual([]);
      await post.close();
      expect((await contents(database)).includes(CANARY)).toBe(false);
    });

    scenario('is never stored in the clear when there is a key', async (scene) => {
      const database = await store.database();
      const queues = { codes: { subscribe: 'code', secrets: true } };
      const { post } = await scene.open(database, { queues, secretKeys: ['k'.repeat(32)] });
      await post.publish('code', 1, { secret: { link } });
      await post.runDue({ codes: ({ secret }) => Promise.reject(new Error(secret.link)) });
      expect(await sql(database, 'select attempts from $deliveries')).toEqual([{ attempts: 1 }]);
      expect((await contents(database)).includes(CANARY)).toBe(false);
    });
  });
});
