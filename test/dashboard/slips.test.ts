import { GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { TOKEN } from '../http/client.js';
import { events, items } from '../support/post.js';
import { range } from '../support/scenes.js';
import { inBrowser, storeWith } from './visit.js';

const survey = { subscribe: 'survey', delay: '1h', ttl: '2d' };

inBrowser('slips and mishaps in the dashboard', (browser) => {
  test('a double click on Pause pauses, however quick the server', async () => {
    const { post, page, show, see } = await storeWith(browser(), { survey });
    await show('');
    await page.getByRole('button', { name: 'Pause' }).hover();
    for (const clickCount of [1, 2]) {
      await page.mouse.down({ clickCount });
      await page.mouse.up({ clickCount });
      await page.getByRole('button', { name: 'Resume', disabled: false }).hover();
    }
    await page.reload();
    await see('Resume');
    expect((await post.audit.list({ action: 'queues.resume' })).items).toEqual([]);
  });

  test('a wrong time is refused in its dialog, which does not outlive Back', async () => {
    const { post, page, show, go, see, press, confirm } = await storeWith(browser(), { survey });
    await post.publish('survey', {});
    const [before] = await items(post);
    await show('search');
    await go('upcoming');
    await press('Reschedule');
    const field = page.getByLabel('Due at');
    const refusals = { '2020-05-06T07:08': 'That time has passed', '2099-05-06T07:08': 'would never be sent' };
    for (const [time, refusal] of Object.entries(refusals)) {
      await field.fill(time);
      await confirm('Reschedule');
      await page.getByRole('dialog').getByText(refusal).waitFor();
    }
    await field.fill('20999-05-06T07:08');
    await confirm('Reschedule');
    expect(await field.evaluate((input) => input.validity.rangeOverflow)).toBe(true);
    expect((await items(post))[0].dueAt).toEqual(before.dueAt);
    await page.goBack();
    await page.getByRole('dialog').waitFor({ state: 'detached' });

    await page.getByLabel('Topic').fill('survey');
    await page.keyboard.press('Enter');
    await press('Reschedule all');
    await field.fill('2099-05-06T07:08');
    await confirm('Reschedule');
    await see('Rescheduled 1 delivery. 1 will expire first');
  });

  test('Enter keeps the focus, bad input is not tried again, and an expired delivery keeps its error', async () => {
    const { post, page, show, row, text } = await storeWith(browser(), { code: { subscribe: 'code' } });
    const expired = events(post, 'expired');
    const fail = () => Promise.reject(new Error('Gateway busy'));
    post.work({ code: fail });
    const failed = events(post, 'failed');
    await post.publish('code', {}, { ttl: '2s' });
    await failed;
    await show('search');
    await page.getByLabel('Topic').fill('no spaces/*');
    await page.keyboard.press('Enter');
    await page.getByRole('alert').waitFor();
    expect(await text()).not.toContain('Trying again');
    expect(await page.evaluate('document.activeElement.name')).toBe('topic');
    await expired;
    await page.goBack();
    await row('expired Gateway busy').waitFor();
    expect(await page.getByLabel('Topic').inputValue()).toBe('');
  });

  test('"does not answer" goes once the server is back, at sign-in and after a change', async () => {
    const { page, show, see, press } = await storeWith(browser(), { survey });
    await page.clock.install();
    await page.route('**/v1/**', (route) => route.abort());
    await show('');
    await see('The server does not answer');
    await page.unrouteAll();
    await page.clock.runFor(3000);
    await see('Oldest due');

    await page.context().setOffline(true);
    await press('Pause');
    await page.getByRole('status').getByText('The server does not answer').waitFor();
    await page.context().setOffline(false);
    await page.clock.runFor(3000);
    await see('The server is back.');
    await page.getByText('does not answer').first().waitFor({ state: 'detached' });
  });

  test.for(['is refused', 'is redirected'])(
    "an application's expired sign-in that %s asks for no token",
    async (how) => {
      let isSignedIn = true;
      const redirects = (request) => how === 'is redirected' && !isSignedIn && request.url.includes('/v1/');
      const mount = (api) => (request) =>
        redirects(request) ? Response.redirect(new URL('/login', request.url)) : api(request);
      const { page, go, see } = await storeWith(browser(), { survey }, { mount, authorize: () => isSignedIn });
      await page.clock.install();
      await go('');
      await see('Oldest due');
      isSignedIn = false;
      await go('dead');
      await see('You are signed out');
      await page.reload();
      await see('You are signed out');
      expect(await page.getByLabel('Token').count()).toBe(0);
      isSignedIn = true;
      await page.clock.runFor(3000);
      await see('No dead letters');
    },
  );

  test('a long name pushes nothing off a phone', async () => {
    const name = `customer-notifications-${'x'.repeat(70)}`;
    const { post, page, origin, go } = await storeWith(browser(), { [name]: survey });
    const { id } = await post.publish('survey', {}, { tenant: name, key: name });
    await post.tenants.set(name, { weight: 2 }, { queue: name });
    await page.setViewportSize({ width: 375, height: 700 });
    await page.goto(`${origin}/#/message?id=${id}#token=${TOKEN}`);
    const views = [`message?id=${id}`, '', 'search', 'upcoming?span=day', 'fairness', 'routing?topic=survey', 'audit'];
    for (const view of [...views, `queue?name=${name}`, `tenant?name=${name}`]) {
      await go(view);
      await page.getByText(name).locator('visible=true').first().waitFor();
      await page.waitForFunction(() => !document.querySelector('[aria-busy]'));
      const tooWide = await page
        .locator('html, .scroll')
        .evaluateAll((all) => all.filter((one) => one.scrollWidth > one.clientWidth).length);
      expect(tooWide, view).toBe(0);
    }
  });

  test("a phone shows each queue's counts and button, beside badges and large figures", async () => {
    const queues = { held: { subscribe: 'held' }, refused: { subscribe: 'refused' } };
    const { post, page, show, row } = await storeWith(browser(), queues);
    await post.queues.pause('held');
    await post.publishMany(range(2000).map((n) => ({ topic: n % 2 ? 'held' : 'refused', data: n })));
    await post.runDue({ refused: () => Promise.reject(new GiveUp('Refused')) });
    await page.setViewportSize({ width: 320, height: 700 });
    await show('');
    await row(/held paused no worker 1,000 .* Resume/).waitFor();
    expect(await page.locator('.scroll').evaluate((table) => table.scrollWidth - table.clientWidth)).toBe(0);
  });
});
