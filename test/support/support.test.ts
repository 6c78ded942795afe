import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { pgbouncerProgram, startPgBouncer } from './pgbouncer.js';
import { query, startPostgres } from './postgres.js';
import { startProxy } from './proxy.js';
import { installed, reach } from './servers.js';
import { onPostgres } from './stores.js';

// A fault test proves nothing if its fault never happens.
onPostgres('test servers', (store) => {
  async function behindProxy() {
    const url = await store.database();
    await query(url, 'CREATE TABLE notes (text text)');
    const proxy = await startProxy(url);
    onTestFinished(() => proxy.close());
    return { url, proxy };
  }

  test('the proxy loses the reply to a statement that commits', async () => {
    const { url, proxy } = await behindProxy();
    const lost = proxy.cutAfter('canary');
    await expect(query(proxy.url, 'INSERT INTO notes VALUES ($1)', ['canary'])).rejects.toThrow();
    await lost;
    expect(await query(url, 'TABLE notes')).toEqual([{ text: 'canary' }]);
  });

  test('the proxy swallows old connections, serves new ones and refuses', async () => {
    const { proxy } = await behindProxy();
    const old = new pg.Client(proxy.url).on('error', () => {});
    await old.connect();
    proxy.swallow();
    const swallowed = old.query("INSERT INTO notes VALUES ('lost')");
    expect(await query(proxy.url, 'TABLE notes')).toEqual([]);
    proxy.cut();
    await expect(swallowed).rejects.toThrow();
    proxy.refuse();
    await expect(reach(proxy.port)).rejects.toThrow('ECONNREFUSED');
    await proxy.accept();
    expect(await query(proxy.url, 'TABLE notes')).toEqual([]);
  });

  test.runIf(installed(pgbouncerProgram, 'pgbouncer'))('PgBouncer passes queries on', async () => {
    const bouncer = await startPgBouncer(await store.database());
    onTestFinished(() => bouncer.destroy());
    expect(await query(bouncer.url, 'SELECT 1 AS one')).toEqual([{ one: 1 }]);
  });

  test('a commit survives a crash, on the primary and on its promoted standby', async () => {
    const primary = await startPostgres();
    onTestFinished(() => primary.destroy());
    const standby = await primary.startStandby();
    onTestFinished(() => standby.destroy());
    await query(primary.url, 'CREATE TABLE notes AS SELECT 1 AS id');
    await primary.crash();
    await standby.promote();
    expect(await query(standby.url, 'DELETE FROM notes RETURNING id')).toEqual([{ id: 1 }]);
    await primary.start();
    expect(await query(primary.url, 'TABLE notes')).toEqual([{ id: 1 }]);
  });

  test('a cluster goes when its process is killed', async () => {
    const script = `const { startPostgres } = await import('${new URL('postgres.ts', import.meta.url)}');
      const { port, folder } = await startPostgres();
      process.stdout.write(JSON.stringify([port, folder.path]), () => process.kill(process.pid, 'SIGKILL'));`;
    const child = spawn(process.execPath, ['--import=tsx', '--input-type=module', '--eval', script]);
    const [port, folder] = JSON.parse(String(await once(child.stdout, 'data')));
    await expect.poll(() => existsSync(folder), { timeout: 30_000 }).toBe(false);
    await expect(reach(port)).rejects.toThrow('ECONNREFUSED');
  });
});
