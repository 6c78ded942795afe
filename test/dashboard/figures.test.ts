import { GiveUp } from 'postrider';
import { email } from 'postrider/email';
import { expect, test } from 'vitest';
import { events } from '../support/post.js';
import { range } from '../support/scenes.js';
import { freePort } from '../support/servers.js';
import { inBrowser, storeWith } from './visit.js';

const many = (count, fields) => range(count).map((n) => ({ data: n, ...fields }));
const idleQueues = (count) => Object.fromEntries(range(count).map((n) => [`idle-${n}`, { subscribe: `idle/${n}` }]));
const giveUp = (reason) => {
  throw new GiveUp(reason);
};

inBrowser("the dashboard's figures", (browser) => {
  test('count dead letters exactly, and one press redrives a whole group', async () => {
    const { post, page, show, see, press, confirm } = await storeWith(browser(), { mail: { subscribe: 'mail' } });
    const errors = [(n) => `Request ${100_000 + n} timed out`, () => 'Mailbox full', () => 'Mailbox full for good'];
    const dead = events(post, 'dead', 6000);
    await post.publishMany(many(6000, { topic: 'mail' }));
    post.work({ mail: ({ data }) => giveUp(errors[data % 3](data)) });
    await dead;
    await post.queues.pause('mail');

    await show('dead');
    await see('6,000 dead letters, by error');
    expect(await page.locator('.groups .headline').allTextContents()).toEqual(['2,000', '2,000', '2,000']);
    await press('Redrive', page.getByRole('listitem').filter({ has: page.getByText('Mailbox full', { exact: true }) }));
    await confirm('Redrive');
    await see('Redrove 2,000 dead letters.');
    await see('4,000 dead letters, by error');
    await page.getByRole('listitem').filter({ hasText: 'for good' }).getByText('See them').click();
    await see('Dead with "Mailbox full for good"');
  });

  test('name the largest backlog and all that is upcoming, among a thousand queues', async () => {
    const queues = { ...idleQueues(998), work: { subscribe: 'work' }, survey: { subscribe: 'survey', delay: '3h' } };
    const { post, page, show, go, see, row } = await storeWith(browser(), queues);
    await post.publishMany(many(1500, { topic: 'work', tenant: 'acme' }));
    await post.publishMany(many(5000, { topic: 'work', tenant: 'zenith' }));
    await post.publishMany(many(3000, { topic: 'survey' }));
    await post.publishMany(range(10).map((n) => ({ topic: `idle/${n}`, data: n, delay: '1h' })));

    await show('fairness');
    await row('zenith work 5,000').waitFor();
    expect(await page.locator('tbody tr').first().innerText()).toContain('zenith');
    await go('upcoming?span=day');
    await see('Other queues · 3');
    await page.getByText('survey · 3,000').click();
    for (const shown of ['Waiting in survey', 'All queues · 3,010', 'Other queues · 3']) await see(shown);

    await go('');
    await see('1,000 queues');
    expect(await page.locator('tbody tr').count()).toBe(50);
    expect(await page.locator('tbody a').first().innerText()).toBe('work');
    await page.getByLabel('Name holds').fill('IDLE-997');
    await page.keyboard.press('Enter');
    await see(/^1 queue$/);
  });

  test('are dated while the server stalls, and fresh at the first read after it', async () => {
    let stall: Promise<void> | undefined;
    const mount = (api) => (request) => Promise.resolve(stall).then(() => api(request));
    const queues = { mail: { subscribe: 'mail' }, sms: { subscribe: 'sms' } };
    const { post, page, show, see, row, text } = await storeWith(browser(), queues, { mount });
    const charted = (title, count) =>
      page.locator('.charts .panel', { hasText: title }).getByText(count, { exact: true });
    post.work({ mail: () => giveUp('Refused'), sms() {} });
    await expect.poll(() => post.statistics.workers(), { timeout: 30_000 }).toHaveLength(1);
    await page.clock.install();
    await show('');
    for (const shown of ['All is well', 'Failed attempts']) await see(shown);
    await page.clock.pauseAt(Date.now() + 120_000);

    // The page rests longer after slow reads. One under the paused clock takes no time, however busy the machine is.
    const delivered = events(post, 'delivered');
    await post.publish('sms', {});
    await delivered;
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))");
    await row('sms').locator('a[href*="state=delivered"]').waitFor();
    await charted('Delivered', '1').waitFor();

    let resolve: () => void;
    stall = new Promise((done) => {
      resolve = done;
    });
    await page.clock.runFor(25_000);
    for (const shown of ['Status unknown', 'Not up to date. As of']) await see(shown);
    expect(await text()).not.toContain('All is well');
    resolve();
    await expect.poll(text, { timeout: 30_000 }).not.toContain('Not up to date');

    const dead = events(post, 'dead', 7);
    await post.publishMany(many(7, { topic: 'mail' }));
    await dead;
    await page.clock.runFor(3000);
    await see('7 dead letters');
    await charted('Failed attempts', '7').waitFor();

    await page.context().setOffline(true);
    await page.clock.runFor(10_000);
    for (const shown of ['The server does not answer', 'Not up to date. As of']) await see(shown);
  });

  test('tell of an outage with its cause and start, wherever it matters', async () => {
    const { post, page, show, go, see } = await storeWith(browser(), { mail: { subscribe: 'mail' } });
    const letter = { from: 'shop@example.com', to: 'ann@example.net', subject: 'Hello', text: 'Hello' };
    post.work({ mail: email({ smtp: `smtp://127.0.0.1:${await freePort()}`, ...letter }) });
    const { id } = await post.publish('mail', {});
    await expect.poll(async () => (await post.queues.list())[0].outage, { timeout: 30_000 }).toBeDefined();

    await show('');
    await page.getByRole('link', { name: /Destination down.*since \d.*ECONNREFUSED/ }).click();
    await see('Its destination has been down since');
    await go(`message?id=${id}`);
    await see(/Down since .*ECONNREFUSED/);
  });

  test('are true of a pulled queue, a paused one and a removed one', async () => {
    const queues = { pulled: { subscribe: 'pulled' }, held: { subscribe: 'held' } };
    const { post, page, show, see, row, text } = await storeWith(browser(), queues);
    await post.publishMany(many(3, { topic: 'pulled' }));
    await post.pull.claim('pulled', { limit: 1 });
    await show('');
    await see('All is well');
    await row('pulled pulled').waitFor();

    await post.queues.pause('held');
    await post.publishMany(many(1200, { topic: 'held' }));
    await post.queues.define('old', { subscribe: 'old' });
    await post.publish('old', {});
    const dead = events(post, 'dead');
    post.work({ old: () => giveUp('Refused') });
    await dead;
    await post.queues.remove('old');
    await page.reload();
    for (const shown of ['"held" is paused, with 1,200 waiting', 'Removed queue "old" has 1 dead']) await see(shown);
    await row('old removed').waitFor();
    expect(await text()).not.toMatch(/All is well|No live worker/);
  });

  test('have a history when the page opens, for all queues and for each', async () => {
    const { post, page, show, go } = await storeWith(browser(), { a: { subscribe: '*' }, b: { subscribe: 'both' } });
    const delivered = events(post, 'delivered', 9);
    await post.publishMany([...many(5, { topic: 'one' }), ...many(2, { topic: 'both' })]);
    post.work({ a() {}, b() {} });
    await delivered;
    const chart = page.locator('.charts .panel', { hasText: 'Delivered' });
    await show('');
    await chart.getByText('9', { exact: true }).waitFor();
    await go('queue?name=b');
    for (const span of ['week', 'day', 'hour']) {
      await page.getByRole('link', { name: span, exact: true }).click();
      await page.getByText(`The last ${span}`).waitFor();
      await chart.getByText('2', { exact: true }).waitFor();
      await chart.locator('canvas').waitFor();
    }
  });

  test('say why a queue would not take a topic', async () => {
    const queues = { own: { subscribe: 'order/*', tenant: 'acme' }, most: { subscribe: ['order/*', '!order/test'] } };
    const { show, see, text } = await storeWith(browser(), queues);
    await show('routing?topic=order/test&tenant=zenith');
    for (const shown of ['own takes it only for the tenant acme.', 'most excludes it, by !order/test.'])
      await see(shown);
    expect(await text()).not.toContain('No queue subscribes');
  });
});
