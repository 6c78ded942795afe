import { GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { open } from '../support/post.js';
import { queuesNamed } from '../support/scenes.js';
import { onSqlite } from '../support/stores.js';
import { run } from './command.js';

onSqlite('the commands for operators', (store) => {
  test('group, resend, show and replay, and leave their user in the audit log', async () => {
    const { post, database } = await open(store, { queues: queuesNamed(['a']) });
    await post.publishMany([1, 2, 'ann@example.com'].map((data) => ({ topic: 'a', data })));
    await post.publish('b', 1, { key: 'lost' });
    await post.runDue({ a: ({ data }) => typeof data === 'string' || Promise.reject(new GiveUp(`No order ${data}`)) });
    const says = async (...args) => (await run([...args, '-d', database], { env: { USER: 'bob' } })).stdout;

    expect(await says('dead-letters')).toMatch(/a +2 .* No order #/);
    expect(await says('resend', '--contains', 'ANN@', '--yes')).toBe('Resent 1 delivery.\n');
    expect(await says('show', '5')).toMatch(/No message has the key 5.*sends delivery 3-1 again.*No live worker/s);
    expect(await says('show', 'lost')).toMatch(/Message 4: b.*No queue took it/s);
    await post.queues.define('b', { subscribe: 'b' });
    expect(await says('replay', '4')).toBe('Gave message 4 to b.\n');
    expect(await says('audit', '--actor', 'command:bob')).toMatch(/messages\.replay.*deliveries\.resend/s);
  });
});
