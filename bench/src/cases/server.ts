import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { connectCaller } from '../http-caller.js';
import { callRate, now, payload, perSecond, QUEUE, queueNames } from '../load.js';
import type { Case, Cases, Figures, Run } from './case.js';

const COMMAND = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));
const EMPTY_ROUTE = fileURLToPath(new URL('../empty-route.js', import.meta.url));
const TELL_PEAK = 'data:text/javascript,process.on("exit", () => console.error(process.resourceUsage().maxRSS))';
const TOKEN = 'benchmark';
const CONNECTIONS = 100;

const messageJson = (n: number) => JSON.stringify({ topic: QUEUE, data: payload(n) });

/** Starts a server in a process of its own, and loads it from this one. */
async function requestRate(run: Run, args: string[]): Promise<Figures> {
  const env = { ...process.env, POSTRIDER_TOKEN: TOKEN };
  const server = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'ignore'] });
  process.on('exit', () => server.kill('SIGKILL'));
  const [greeting] = await once(createInterface(server.stdout), 'line');
  const { url } = JSON.parse(greeting);
  const callers = await Promise.all(
    Array.from({ length: CONNECTIONS }, (_, n) => connectCaller(url, TOKEN, messageJson(n))),
  );
  const rate = await callRate(CONNECTIONS, run.scaled(5000), (_, caller) => callers[caller]!.call());
  for (const caller of callers) caller.close();
  server.kill();
  await once(server, 'exit');
  return { 'requests/s': rate };
}

/** Runs the `postrider` command to its end. */
async function command(run: Run, ...args: string[]) {
  const all = ['--import', TELL_PEAK, COMMAND, ...args, '--json', '--database', run.setup.database];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, all);
  return { result: JSON.parse(stdout), peakMegabytes: Number(stderr) / 1024 };
}

const httpPublish: Case = {
  title: `Publish over HTTP, a message a request on ${CONNECTIONS} connections, against an empty Hono route`,
  baseline: 'empty-route',
  targets: [{ level: 'must', atLeast: 0.5, times: ['baseline'] }],
  prepare: (run) => run.open(),
  measure: (run) => requestRate(run, [COMMAND, 'serve', '--json', '--port', '0', '--database', run.setup.database]),
};

function* linesOf(count: number): Generator<string> {
  for (let done = 0; done < count; done += 1000) {
    yield Array.from({ length: Math.min(1000, count - done) }, (_, n) => `${messageJson(done + n)}\n`).join('');
  }
}

const publishFile: Case = {
  title: 'postrider publish, with a file of 1,000,000 lines (225 MB)',
  targets: [{ level: 'must', atMost: 200, figure: 'peak MB' }],
  prepare: (run) => run.open(),
  async measure(run) {
    const count = run.scaled(1_000_000);
    const folder = await mkdtemp(join(tmpdir(), 'postrider-lines-'));
    try {
      const file = join(folder, 'messages.jsonl');
      await writeFile(file, linesOf(count));
      const start = now();
      const { result, peakMegabytes } = await command(run, 'publish', '--file', file);
      if (result.published !== count) throw new Error(`${result.published} of ${count} lines were published`);
      return { 'messages/s': perSecond(count, start), 'peak MB': peakMegabytes };
    } finally {
      await rm(folder, { recursive: true });
    }
  },
};

const status: Case = {
  title:
    'postrider status, from start to exit, on 5 queues with 1,000,000 delivered, 1,000,000 delayed and 3,000,000 due',
  targets: [{ level: 'must', atMost: 1000 }],
  setup: { queues: queueNames(5), fanOut: true },
  async prepare(run) {
    const post = await (await import('../contenders/postrider.js')).openPostrider(run.setup);
    async function fill(count: number, options: (n: number) => object) {
      const page = Array.from({ length: 1000 }, (_, n) => ({ topic: 'broadcast', data: payload(n), ...options(n) }));
      for (let done = 0; done < run.scaled(count); done += page.length) await post.publishMany(page);
    }
    await fill(200_000, () => ({}));
    await post.runDue({ '*': () => {} });
    await fill(200_000, (n) => ({ tenant: `shop-${n % 100}`, delay: '1d' }));
    await fill(600_000, (n) => ({ tenant: `shop-${n % 100}` }));
    await post.close();
  },
  async measure(run) {
    const start = now();
    const { result } = await command(run, 'status');
    const ms = now() - start;
    if (!(result.queues[0].counts.waiting > 0 && result.queues[0].counts.delivered > 0))
      throw new Error('The store is not full');
    return { ms };
  },
};

export const serverCases: Cases = {
  'http-publish': httpPublish,
  'empty-route': {
    title: 'The same requests to a Hono route that reads nothing',
    measure: (run) => requestRate(run, [EMPTY_ROUTE]),
  },
  'publish-file': publishFile,
  status,
};
