import { describe, expect, onTestFinished, test } from 'vitest';
import { items } from '../support/post.js';
import { installed } from '../support/servers.js';
import { chromiumProgram, launch } from './browser.js';
import { visit } from './visit.js';

describe.runIf(installed(chromiumProgram, 'chromium'))('a redrive in the dashboard', () => {
  test('says what it has left dead, and why', async () => {
    const browser = await launch();
    onTestFinished(() => browser.close());
    const { post, world, page, see, press, confirm, enter, kill } = await visit(browser);
    await kill('Refused');
    await post.publish('order/paid', { refusal: 'Refused' }, { key: 'a' });
    await expect.poll(() => items(post, { state: 'dead' }), { timeout: 30_000 }).toHaveLength(2);
    await post.publish('order/paid', {}, { key: 'a', replace: true });
    world.mended = true;
    await enter();
    await page.getByRole('link', { name: '2 dead letters' }).click();
    await press('Redrive all');
    await confirm('Redrive');
    await see('Redrove 1 dead letter. Left dead: 1 superseded by a later message.');
    expect(await items(post, { state: 'dead' })).toMatchObject([{ key: 'a' }]);
  });
});
