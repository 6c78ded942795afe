import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { query } from './connections.js';

const CHECK_EVERY = 10_000;
const LONGEST_PAUSE = 5000;

/** Keeps one connection listening on a channel until `signal` aborts. It reports nothing: polling does without it. */
export async function listen(
  config: pg.ClientConfig,
  channel: string,
  receive: (payload: string | undefined) => void,
  signal: AbortSignal,
): Promise<void> {
  for (let pause = 100; !signal.aborted; pause = Math.min(pause * 2, LONGEST_PAUSE)) {
    const client = new pg.Client(config);
    const hangUp = (): void => void client.connection.stream.destroy();
    signal.addEventListener('abort', hangUp);
    client.on('error', hangUp).on('notification', ({ payload }) => receive(payload));
    let check: NodeJS.Timeout | undefined;
    try {
      await client.connect();
      await query(client, 5000, `listen "${channel}"`);
      check = setInterval(() => {
        query(client, 5000, 'select').then(() => (pause = 100), hangUp);
      }, CHECK_EVERY);
      await once(client, 'end');
    } catch {
      hangUp();
    }
    clearInterval(check);
    signal.removeEventListener('abort', hangUp);
    await sleep(pause, undefined, { signal }).catch(() => {});
  }
}
