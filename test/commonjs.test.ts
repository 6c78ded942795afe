import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import * as postrider from 'postrider';
import { expect, test } from 'vitest';
import { root, run } from './support/packages.js';

test('every entry loads where an ES module cannot be required', async () => {
  const { exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const script = Object.keys(exports).map((entry) => `require('postrider${entry.slice(1)}');`);
  const loading = run(root, process.execPath, '--no-experimental-require-module', '--eval', script.join(''));
  await expect(loading).resolves.toBe('');
});

test("each error class knows the other copy's errors, and no others", () => {
  const imported = { ...postrider };
  const required = createRequire(import.meta.url)('../dist/commonjs/index.cjs');
  const names = Object.keys(imported).filter((name) => imported[name].prototype instanceof Error);
  expect(names).toContain('GiveUp');
  for (const name of names) {
    const error = new required[name]('1s');
    expect(names.filter((other) => error instanceof imported[other])).toEqual([name]);
    expect(error instanceof class extends imported[name] {}).toBe(false);
    expect([null, 1, new Error()].some((value) => value instanceof imported[name])).toBe(false);
  }
});
