import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { root } from '../support/packages.js';

/**
 * Makes up the release after this one, from a copy of dist/. Its migration adds a table and columns, and its stored
 * functions differ: they note each publish in the new table.
 */
export async function nextRelease({ additive }: { additive: boolean }) {
  const cache = join(root, 'node_modules/.cache/postrider');
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, 'next-'));
  cpSync(join(root, 'dist'), join(folder, 'dist'), {
    recursive: true,
    filter: (path) => !/commonjs|dashboard|\.d\.ts$/.test(path.slice(root.length)),
  });
  cpSync(join(root, 'package.json'), join(folder, 'package.json'));

  const patch = (module: string, from: RegExp, to: string) => {
    const file = join(folder, 'dist/store', module);
    const text = readFileSync(file, 'utf8');
    if (!from.test(text)) throw new Error(`${module} no longer has ${from}`);
    writeFileSync(file, text.replace(from, to));
  };
  const widened = [
    'queues',
    'messages',
    'deliveries',
    'claims',
    'ended_deliveries',
    'publish_keys',
    'workers',
    'processes',
    'store',
  ];
  const statements = [
    'create table @novelties (n integer)',
    ...widened.map((table) => `alter table @${table} add column novelty text`),
  ];
  for (const [store, separator] of [
    ['postgres', '.'],
    ['sqlite', ''],
  ]) {
    const step = `{ additive: ${additive}, sql: (p) => '${statements.join('; ')};'.replaceAll('@', p + '${separator}') }`;
    patch(`${store}/migrations/index.js`, /export const LATEST/, `MIGRATIONS.push(${step});\n$&`);
  }
  patch('postgres/functions/append.js', /\$\{NOTIFY\}/g, '$& insert into $${s}.novelties values (1);');

  const { Postrider } = await import(pathToFileURL(join(folder, 'dist/index.js')).href);
  return { Postrider, remove: () => rmSync(folder, { recursive: true }) };
}
