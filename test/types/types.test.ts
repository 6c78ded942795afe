import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { compile, install, root } from '../support/packages.js';

const folder = join(root, 'test/types');
let tools: string;
beforeAll(async () => {
  tools = await install('packaging');
}, 300_000);

test.each([
  ['our TypeScript', () => root],
  ['TypeScript 5', () => tools],
])('%s accepts right.ts, and names each mistake in wrong.ts', async (_, compilerIn) => {
  const lines = readFileSync(join(folder, 'wrong.ts'), 'utf8').split('\n');
  const expected = lines.flatMap((line, n) =>
    n > 0 && line.startsWith('// ') ? [[`wrong.ts(${n + 2}`, expect.stringContaining(line.slice(3))]] : [],
  );
  const errors = (await compile(folder, compilerIn())).split(/\n(?=\S)/).slice(1);
  expect(errors.map((error) => [error.split(',')[0], error])).toEqual(expected);
});

test('every public name has a doc comment', async () => {
  const { undocumented } = await import('../packaging/undocumented.js');
  expect(undocumented(root)).toEqual([]);
});
