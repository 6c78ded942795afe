import { setTimeout as sleep } from 'node:timers/promises';
import type { Message, Transaction } from 'postrider';
import type { Answer } from '../journal.js';
import { Random } from '../random.js';
import { announcementOf, compose, isAnnouncement, type Script, secretOf } from '../workload.js';
import { connect } from './business.js';
import { hasCode, open, orders, record } from './process.js';

const CALLERS = 4;
const LARGEST_BATCH = 40;
/** Long enough to be sent in parts. */
const LONG_LIST = [300, 500] as const;
/** How much of a stall is made up for afterwards. */
const CATCH_UP = 10_000;

const post = await open();
const transact = connect(orders.database);

function messageOf(script: Script): Message {
  const { ref, topic, tenant, key, delay } = script;
  return { topic, data: script, tenant, key, delay, ...(topic === 'code/sent' && { secret: { code: secretOf(ref) } }) };
}

/** An announcement among the scripts goes as the `whenEnded` of the others. */
function send(scripts: Script[], { tx, idempotent }: { tx?: Transaction; idempotent?: boolean } = {}): unknown {
  const announcement = scripts.find(isAnnouncement);
  const messages = scripts
    .filter((script) => script !== announcement)
    .map((script) => ({ ...messageOf(script), idempotencyKey: idempotent ? script.ref : undefined }));
  const whenEnded = announcement && { topic: announcement.topic, tenant: announcement.tenant, data: announcement };
  return post.publishMany(messages, { tx, whenEnded });
}

async function inTransaction(ref: string, scripts: Script[], random: Random): Promise<Answer> {
  const ending = random.percent(15) ? 'rollback' : 'commit';
  const linger = random.percent(5) ? random.between(10, 500) : 0;
  await transact({ table: 'orders', ref, join: (tx) => send(scripts, { tx }), ending, linger });
  return ending === 'commit' ? 'committed' : 'rolled back';
}

/** Takes Postrider at its word when it says that nothing was written. */
async function once(scripts: Script[]): Promise<Answer> {
  try {
    await send(scripts);
    return 'committed';
  } catch (error) {
    if (hasCode(error, 'DATABASE_UNAVAILABLE')) return 'rolled back';
    throw error;
  }
}

/** Repeats a publish with the same idempotency keys until it is confirmed. */
async function insistently(scripts: Script[]): Promise<Answer> {
  for (; ; await sleep(100)) {
    try {
      await send(scripts, { idempotent: true });
      return 'committed';
    } catch (error) {
      if (process.stdin.closed || !hasCode(error, 'DATABASE_UNAVAILABLE', 'OUTCOME_UNKNOWN')) throw error;
    }
  }
}

async function publish(batch: string, size: number, random: Random): Promise<void> {
  const scripts = Array.from({ length: size }, (_, n) => compose(`${batch}.${n}`, random));
  if (random.percent(25)) scripts.push(announcementOf(batch));
  const joined = random.percent(70);
  record({ is: 'intent', batch, joined, scripts });
  try {
    const way = joined ? () => inTransaction(batch, scripts, random) : random.pick([once, insistently]);
    record({ is: 'answer', batch, answer: await way(scripts) });
  } catch (error) {
    record({ is: 'answer', batch, answer: 'unknown', error: String(error) });
    await sleep(200);
  }
}

async function call(caller: string): Promise<void> {
  const random = new Random(`${orders.seed} ${caller}`);
  for (let n = 1, dueAt = Date.now(); !process.stdin.closed; n++) {
    const size = random.percent(3) ? random.between(...LONG_LIST) : random.between(1, LARGEST_BATCH);
    await publish(`${caller}${n}`, size, random);
    dueAt = Math.max(dueAt, Date.now() - CATCH_UP) + (size * CALLERS * 1000) / orders.rate;
    await sleep(Math.max(0, dueAt - Date.now()));
  }
}

await Promise.all(Array.from({ length: CALLERS }, (_, n) => call(`${orders.name}.${n + 1}.`)));
await post.close();
process.exit();
