import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, inject, test } from 'vitest';
import { createDatabase } from './support/postgres.js';

const run = promisify(execFile);
const server = inject('postgresUrl');

/** The demo checks its own claims, and exits with an error if one is false. */
async function demo(store, DATABASE_URL = '') {
  const options = { env: { ...process.env, DATABASE_URL, POSTRIDER_SECRET_KEYS: undefined } };
  const { stdout, stderr } = await run(process.execPath, ['--import=tsx', 'examples/shop/demo/main.ts'], options).catch(
    (error) => expect.fail(`${error.stdout}\n${error.stderr}`),
  );
  expect(stdout).toContain(`A shop on ${store}`);
  expect(stdout.match(/✓/g)).toHaveLength(10);
  expect(stderr).toBe('');
}

test.concurrent('the demo runs on SQLite', () => demo('SQLite'));

test.skipIf(!server).concurrent('the demo runs twice on one PostgreSQL database', { timeout: 120_000 }, async () => {
  const database = await createDatabase(server);
  await demo('PostgreSQL', database);
  await demo('PostgreSQL', database);
});

test.concurrent('the shop type-checks', async () => {
  await run('npx', ['tsc', '--project', 'examples/shop']).catch((error) => expect.fail(error.stdout));
});
