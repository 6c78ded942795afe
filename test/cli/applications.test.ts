import { join } from 'node:path';
import { GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { items, open } from '../support/post.js';
import { onSqlite } from '../support/stores.js';
import { folderWith, run, serve } from './command.js';

onSqlite('commands for applications', (store) => {
  async function scene() {
    const { post, database } = await open(store, {
      queues: { jobs: { subscribe: 'job' }, ended: { subscribe: 'ended' } },
    });
    const command = (line: string, input = '') => run([...line.split(' '), '--database', database], { input });
    return { post, command };
  }

  test("manage schedules and tenants' settings", async () => {
    const { post, command } = await scene();
    await Promise.all([
      command('schedule weekly job [1] --cron @weekly --time-zone Asia/Tokyo --tenant acme'),
      command('set-tenant acme --weight 0.5 --rate 5/s'),
      command('set-tenant acme --pause --queue jobs'),
    ]);
    expect(await post.schedules.get('weekly')).toMatchObject({ timeZone: 'Asia/Tokyo', data: [1], tenant: 'acme' });
    const [listed, cleared] = await Promise.all([command('schedules'), command('set-tenant acme --clear rate')]);
    expect(listed.stdout).toMatch(/weekly +@weekly +Asia\/Tokyo +job +acme/);
    expect(cleared.stdout).toMatch(/acme +\(all\) +0.5 +- +- +-\nacme +jobs +- +- +- +true/);
    await Promise.all([command('unschedule weekly'), command('reset-tenant acme')]);
    expect((await command('tenants acme')).code).toBe(1);
    expect(await post.schedules.get('weekly')).toBeUndefined();
  });

  test('publish a group, wait for its deliveries, and erase them', async () => {
    const { post, command } = await scene();
    await command('publish job --file - --tenant acme --when-ended ended --when-ended-data 7', '1\n2\n');
    const waits = Promise.all((await items(post)).map(({ id }) => command(`wait ${id} --timeout 30s`)));
    post.work({
      jobs(delivery) {
        if (delivery.data === 2) throw new GiveUp('No such account');
        delivery.result = { url: 'here' };
      },
    });
    expect(await waits).toMatchObject([
      { code: 0, stdout: '{"url":"here"}\n' },
      { code: 1, stderr: expect.stringContaining('is dead: No such account') },
    ]);
    expect(await items(post, { queue: 'ended' })).toMatchObject([{ data: 7, tenant: 'acme' }]);
    expect(await command('erase --tenant acme')).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
    expect((await command('erase --tenant acme --yes')).stdout).toBe('Erased 3 messages.\n');
  });

  test("serve stores the file's tenants, perWorker and keep", async () => {
    const config = (queue) =>
      `queues:\n  jobs: { subscribe: job, keep: 1h, perWorker: { concurrency: 2 } }\ntenants:\n  42: { weight: 3, queues: { ${queue}: { rate: 5/s } } }\n`;
    const cwd = folderWith({ 'postrider.yaml': config('jobs'), 'bad.yaml': config('job') });
    const [refusal] = await Promise.all([run(['serve', '--check', '-c', 'bad.yaml'], { cwd }), serve([], { cwd })]);
    expect(refusal).toMatchObject({ code: 2, stderr: expect.stringMatching(/bad.yaml:4:.*Did you mean "jobs"/) });
    const { post } = await open(store, { database: join(cwd, 'postrider.db') });
    expect(await post.tenants.get(42)).toEqual({ tenant: '42', weight: 3, queues: { jobs: { rate: '5/s' } } });
    expect((await post.queues.get('jobs')).options).toMatchObject({ keep: '1h', perWorker: { concurrency: 2 } });
  });
});
