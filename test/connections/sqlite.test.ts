import { chmodSync, cpSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { root } from '../support/packages.js';
import { items, open } from '../support/post.js';
import { onSqlite } from '../support/stores.js';

const queues = { jobs: { subscribe: 'job' } };
const installedAt = join(root, 'node_modules/better-sqlite3');
const BINARY = 'build/Release/better_sqlite3.node';

const modes = (file) => ['', '-wal', '-shm'].map((suffix) => (statSync(file + suffix).mode & 0o777).toString(8));

function closedAtEnd(db) {
  onTestFinished(() => void db.close());
  return db;
}

/** Copies better-sqlite3 into a folder, as npm does when two ranges differ, and loads the copy. */
function secondCopy(folder) {
  for (const part of ['package.json', 'lib', BINARY])
    cpSync(join(installedAt, part), join(folder, part), { recursive: true });
  symlinkSync(join(root, 'node_modules'), join(folder, 'node_modules'));
  return createRequire(import.meta.url)(folder);
}

onSqlite('the mode of a file', (store) => {
  test('is for the owner alone when Postrider creates it, through a link too', async () => {
    const [plain, link, target] = await Promise.all([store.database(), store.database(), store.database()]);
    symlinkSync(target, link);
    await open(store, { database: plain });
    await open(store, { database: link });
    expect([...modes(plain), ...modes(target)]).toEqual(Array(6).fill('600'));
  });

  test('is left alone when it exists', async () => {
    const database = await store.database();
    writeFileSync(database, '');
    chmodSync(database, 0o664);
    await open(store, { database });
    expect(modes(database)).toEqual(['664', '664', '664']);
  });
});

onSqlite('a second copy of SQLite', (store) => {
  test('is refused as tx before anything is written', async () => {
    const { post, database } = await open(store, { queues });
    const db = closedAtEnd(new (secondCopy(`${database}-copy`))(database));
    for (const write of [
      () => post.publish('job', 1, { tx: db }),
      () => post.deliveries.cancel({ key: 'a' }, { tx: db }),
    ]) {
      expect(db.transaction(write)).toThrow(/another copy of better-sqlite3/);
    }
    expect(db.prepare('select total_changes()').pluck().get()).toBe(0);
  });

  test('is the only copy in use when its Database is given to open', async () => {
    const database = await store.database();
    const Copy = secondCopy(`${database}-copy`);
    const { post } = await open(store, { queues, database: closedAtEnd(new Copy(database)) });
    const db = closedAtEnd(new Copy(database));
    db.transaction(() => post.publish('job', 1, { tx: db }))();
    expect(await items(post)).toMatchObject([{ data: 1 }]);
  });

  test('is recognised when it comes as a nativeBinding', async () => {
    const { post, database } = await open(store, { queues });
    const nativeBinding = `${database}.node`;
    cpSync(join(installedAt, BINARY), nativeBinding);
    const db = closedAtEnd(new Database(database, { nativeBinding }));
    expect(db.transaction(() => post.publish('job', 1, { tx: db }))).toThrow(/another copy/);
    await expect(open(store, { database: db })).rejects.toThrow(/nativeBinding/);
  });

  test('is not what a subclass is', async () => {
    const { post, database } = await open(store, { queues });
    const db = closedAtEnd(new (class extends Database {})(database));
    db.transaction(() => post.publish('job', 1, { tx: db }))();
    expect(await items(post)).toHaveLength(1);
  });
});
