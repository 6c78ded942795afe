// Installs the package as users do, and runs it. The git URL is that of the last commit.
import assert from 'node:assert/strict';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { compile, install, root, run } from '../support/packages.js';
import { startPostgres } from '../support/postgres.js';

const tools = await install('packaging');
const { Application } = await import('./application.js');
const scratch = mkdtempSync(join(tmpdir(), 'postrider-package-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

const manifest = (folder: string) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
const pinned = (name: string) => `${name}@${manifest(join(root, 'node_modules', name)).version}`;
const native = { external: ['better-sqlite3'] };

await run(root, 'npm', 'pack', `--pack-destination=${scratch}`);
const tarball = join(scratch, readdirSync(scratch)[0]!);
const commit = (await run(root, 'git', 'rev-parse', 'HEAD')).trim();

test('the package', { concurrency: true }, async (t) => {
  const checks: Promise<void>[] = [];
  const check = (name: string, body: () => Promise<unknown>) =>
    checks.push(t.test(name, async () => void (await body())));

  for (const [name, source] of Object.entries({ tarball, git: `git+${pathToFileURL(root)}#${commit}` })) {
    check(`runs the README's first example from ${name}, by import, by require and bundled`, async () => {
      // The checkout lends its SQLite binary and its OpenTelemetry SDK, which fit only these versions.
      const fitting = ['better-sqlite3', '@opentelemetry/api'].map(pinned);
      const app = await Application.install(join(scratch, name), source, ...fitting);
      assert.match(await app.node('example.mjs'), /\S/);
      assert.match(await app.node('example.cjs'), /\S/);
      assert.match(await app.bundled('example.cjs', native), /\S/);
      assert.match(await app.bundled('example.mjs', { ...native, format: 'esm' }), /\S/);
      const nodePaths = [join(root, 'node_modules')];
      assert.equal(await app.bundled('traced.mjs', { ...native, nodePaths }), 'traceparent\n');
    });
  }

  check('passes publint', () => run(tools, 'npx', 'publint', '--strict', tarball));
  check('passes are-the-types-wrong', () => run(root, join(tools, 'node_modules/.bin/attw'), tarball));

  const installing = Application.install(join(scratch, 'bare'), '--omit=optional', tarball, pinned('@types/node'));
  // prom-client brings the optional peer along.
  const bare = installing.then((app) => {
    rmSync(join(app.folder, 'node_modules/@opentelemetry'), { recursive: true, force: true });
    return app;
  });

  check('works on PostgreSQL without better-sqlite3 or OpenTelemetry, bundled too', async () => {
    const [app, postgres] = await Promise.all([bare, startPostgres({ settings: { fsync: 'off' } })]);
    assert(!existsSync(join(app.folder, 'node_modules/better-sqlite3')));
    const expected = 'PostgreSQL\nMISSING_DEPENDENCY\n';
    assert.equal(await app.node('postgres.mjs', postgres.url), expected);
    // That is an optional dependency of pg, and so was left out too.
    assert.equal(await app.bundled('postgres.mjs', { external: ['pg-cloudflare'] }, postgres.url), expected);
    await postgres.destroy();
  });

  check('has declarations that need no types but those of Node', async () => {
    const app = await bare;
    assert.deepEqual(readdirSync(join(app.folder, 'node_modules/@types')), ['node']);
    const entries = Object.keys(manifest(root).exports).filter((entry) => !entry.endsWith('.json'));
    const compilerOptions = { module: 'NodeNext', types: ['node'], strict: true, skipLibCheck: false, noEmit: true };
    app.write({
      'entries.mts': entries.map((entry, n) => `export * as entry${n} from 'postrider${entry.slice(1)}';`).join('\n'),
      'tsconfig.json': JSON.stringify({ compilerOptions, files: ['entries.mts'] }),
    });
    assert.deepEqual(await Promise.all([compile(app.folder), compile(app.folder, tools)]), ['', '']);
  });

  await Promise.all(checks);
});
