// Runs a function that a test wrote, in a process that the test can kill, freeze or watch exit.
import { once } from 'node:events';
import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Postrider } from 'postrider';
import { connect } from './connect.mjs';

const [source, given] = process.argv.slice(2);
const input = JSON.parse(given);

/** Written at once, so that it outlives a SIGKILL on the next line. */
const tell = (kind, value = null) => void writeSync(1, `${JSON.stringify({ kind, value })}\n`);

async function cue() {
  await once(process.stdin.ref(), 'data');
  process.stdin.unref();
}

const log = (fields, message) => tell('log', { message, ...fields });
const logger = { info: log, warn: log, error: log };
const open = (options) => Postrider.open({ database: input.database, queues: input.queues, logger, ...options });

// It ends with its parent, and otherwise only Postrider's own handles keep it alive.
process.stdin.on('end', () => process.exit(1)).resume();
process.stdin.unref();

const tools = { open, connect: () => connect(input.database), tell, cue, sleep, forever: new Promise(() => {}) };
await new Function(`return ${source}`)()({ ...input, ...tools });
