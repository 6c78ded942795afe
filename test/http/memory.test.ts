import { join } from 'node:path';
import { GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { folderWith, serve } from '../cli/command.js';
import { open } from '../support/post.js';

/** A server whose heap is far smaller than what it is asked about. */
async function smallServer(database: string) {
  const env = { POSTRIDER_TOKEN: 'token', NODE_OPTIONS: '--max-old-space-size=256' };
  const { url } = await serve(['--database', database], { env });
  return (path: string, body?: string) =>
    fetch(`${url}/v1/${path}`, { method: body ? 'POST' : 'GET', headers: { authorization: 'Bearer token' }, body });
}

test('large dead letters are grouped and listed, by many callers at once, within a small heap', async () => {
  const database = join(folderWith(), 'large.db');
  const { post } = await open(undefined, { database, queues: { jobs: { subscribe: 'a' } } });
  for (let n = 0; n < 4; n++) await post.publishMany(Array(65).fill({ topic: 'a', data: 'x'.repeat(1_000_000) }));
  await post.runDue({ jobs: () => Promise.reject(new GiveUp('Too large')) });
  await post.close();

  const call = await smallServer(database);
  const pages = Array.from({ length: 14 }, () => call('deliveries?limit=250').then((answer) => answer.json()));
  const groups = await (await call('dead-letters')).json();
  expect(groups).toMatchObject({ items: [{ error: 'Too large', count: 260 }], capped: false });
  for (const page of pages) expect((await page).next).toEqual(expect.any(String));
});

test('a body of millions of small values is refused within a small heap', async () => {
  const call = await smallServer(join(folderWith(), 'empty.db'));
  const many = (value: string) => `[${Array(Math.floor(8e6 / (value.length + 1))).fill(value)}]`;
  const answers = await Promise.all([
    call('claims/extend', `{"receipts":${many('1')}}`),
    call('claims/settle', `{"outcomes":${many('{}')}}`),
    call('messages', many('{}')),
    call('messages', `{"topic":"a","data":${many('{}')}}`),
    call('messages', `{"topic":"a","data":1,"headers":${many('[]')}}`),
    call('deliveries/cancel', `{"data":${many('{}')}}`),
  ]);
  expect(answers.map(({ status }) => status)).toEqual([413, 413, 413, 413, 413, 400]);
});
