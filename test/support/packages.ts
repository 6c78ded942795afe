import { execFile } from 'node:child_process';
import { copyFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { lock } from 'proper-lockfile';

/** The checkout's folder. */
export const root = fileURLToPath(new URL('../..', import.meta.url));

/** Runs a program and gives what it printed. If it fails, the error holds all of its output. */
export async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  try {
    return (await promisify(execFile)(program, args, { cwd, timeout: 300_000 })).stdout;
  } catch (error) {
    throw new Error(`${(error as Error).message}${(error as { stdout?: string }).stdout}`);
  }
}

/** Gives the compiler's complaints about a project, or nothing. */
export function compile(project: string, compilerIn = root): Promise<string> {
  return run(project, join(compilerIn, 'node_modules/.bin/tsc'), '--pretty', 'false').catch((error) => error.message);
}

/** Installs a package under test/ that keeps heavy tools out of the root's, unless that is done. Gives its folder. */
export async function install(name: string): Promise<string> {
  const folder = join(root, 'test', name);
  const wanted = join(folder, 'package-lock.json');
  const done = join(folder, 'node_modules/.installed.json');
  // Two test files may want the same package at once.
  const release = await lock(wanted, { stale: 60_000, retries: { retries: 600, factor: 1, minTimeout: 500 } });
  try {
    if (existsSync(done) && readFileSync(done).equals(readFileSync(wanted))) return folder;
    await run(folder, 'npm', 'ci', '--no-audit', '--prefer-offline');
    await run(folder, 'npm', 'run', 'setup', '--if-present');
    copyFileSync(wanted, done);
    return folder;
  } finally {
    await release();
  }
}
