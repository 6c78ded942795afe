import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { Postrider } from 'postrider';
import { expect, inject, onTestFinished, test } from 'vitest';
import { growth, minutesIn } from '../../chaos/memory.js';
import { DECKS, plan } from '../../chaos/plan.js';
import { CAST } from '../../chaos/run.js';
import { PostgresSite } from '../../chaos/sites/postgres.js';
import { SqliteSite } from '../../chaos/sites/sqlite.js';
import { queues, secretOf } from '../../chaos/workload.js';

test('a seed decides the faults, and the first eight hold every kind', () => {
  const property = fc.property(fc.nat(), fc.constantFrom('sqlite', 'postgres'), (seed, store) => {
    const campaign = { ...CAST, store, seed, length: 8000, gap: 1000 };
    const strikes = plan(campaign);
    expect(plan(campaign)).toEqual(strikes);
    expect(plan({ ...campaign, seed: seed + 1 })).not.toEqual(strikes);
    expect(strikes.map(({ kind }) => kind).sort()).toEqual(DECKS[store].toSorted());
  });
  fc.assert(property, { seed: 1 });
});

async function leaksOfWaitingSecret(site) {
  onTestFinished(() => site.close());
  const post = await Postrider.open({ database: site.database, queues });
  await post.publish('code/sent', {}, { secret: { code: secretOf('a') } });
  await post.close();
  return (await site.inspect()).leaks;
}

test("the search finds a secret in SQLite's files", async () => {
  const folder = mkdtempSync(join(tmpdir(), 'postrider-leak-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  expect(await leaksOfWaitingSecret(new SqliteSite(folder))).toEqual(['shop.db']);
});

test.skipIf(!inject('postgresUrl'))("the search finds a secret in PostgreSQL's rows", async () => {
  expect(await leaksOfWaitingSecret(await PostgresSite.start())).toEqual([expect.stringMatching(/^postrider\./)]);
});

test('growth is measured from the second minute', () => {
  const journal = [50, 100, 150, 125].flatMap((rss) =>
    Array.from({ length: 60 }, (_, second) => ({ is: 'memory', rss, heap: second === 54 ? 10 : undefined })),
  );
  const minutes = minutesIn([...journal, { is: 'memory', rss: 999 }]);
  expect(growth(minutes, 'rss')).toEqual({ last: 0.25, peak: 0.5 });
  expect(growth(minutes, 'heap')).toEqual({ last: 0, peak: 0 });
});
