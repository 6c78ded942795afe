import { GiveUp } from 'postrider';
import { httpApi } from 'postrider/http';
import { expect, onTestFinished } from 'vitest';
import { listen, TOKEN } from '../http/client.js';
import { events, open } from '../support/post.js';

export const READER = 'token-for-reading';

/** A page that fails the test if it throws, breaks its policy or calls another host. */
export async function openPage(browser, origin: string) {
  const page = await browser.newPage();
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (line) => /Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  page.on('request', (request) => request.url().startsWith(origin) || faults.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  const see = (text) => page.getByText(text).first().waitFor();
  const press = (name, within = page) => within.getByRole('button', { name, exact: true }).click();
  return { page, see, press, confirm: (verb) => press(verb, page.getByRole('dialog')) };
}

/** A shop behind `mount`, and a page for its dashboard. */
export async function visit(browser, { mount = (api) => api, ...options } = {}) {
  const { post } = await open(undefined, {
    database: ':memory:',
    queues: {
      thanks: { subscribe: 'order/paid', secrets: true, retry: { delay: 1 } },
      survey: { subscribe: 'order/paid', delay: '30m', cancelOn: 'order/refunded' },
    },
    schedules: { digest: { cron: '0 9 1 1 *', topic: 'digest/due', data: null } },
  });
  // A delivery fails if its data says how, until `world.mended` is set.
  const world = { mended: false };
  post.work({
    thanks({ data, attempt, note }) {
      if (data.refusal && !world.mended) throw new GiveUp(data.refusal);
      if (data.hiccup && attempt === 1) throw new Error(data.hiccup);
      note('250 queued');
    },
  });
  const api = httpApi(post, { token: TOKEN, tokens: [{ token: READER, scopes: ['read'] }], ...options });
  const origin = `http://127.0.0.1:${await listen(mount(api))}`;
  const opened = await openPage(browser, origin);
  const { page, see } = opened;
  return {
    post,
    world,
    origin,
    ...opened,
    go: (view) => page.goto(`${origin}/#/${view}`),
    async enter(token = TOKEN) {
      await page.goto(`${origin}/#token=${token}`);
      await see('Oldest due');
    },
    async kill(...refusals) {
      const dead = events(post, 'dead', refusals.length);
      for (const refusal of refusals) await post.publish('order/paid', { refusal });
      await dead;
    },
  };
}
