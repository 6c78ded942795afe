import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { execute, isDirect } from './statement.js';

const CHECK_EVERY = 10_000;
const LONGEST_PAUSE = 5000;

/** Whether a pooler lends out sessions by the transaction. LISTEN would then stick to one that others use. */
async function isPooled(client: pg.Client, config: pg.ClientConfig): Promise<boolean> {
  const backend = (of: pg.Client): Promise<string> => execute(of, 5000, 'select pg_backend_pid()');
  const first = await backend(client);
  if (isDirect(client, first)) return false;
  // Something stands in between. If it gives each client a session of its own, two never share one or change theirs.
  const other = new pg.Client(config).on('error', () => {});
  try {
    await other.connect();
    return (await backend(client)) !== first || (await backend(other)) === first || (await backend(client)) !== first;
  } finally {
    void other.end();
  }
}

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
      if (await isPooled(client, config)) {
        signal.removeEventListener('abort', hangUp);
        return await client.end();
      }
      await execute(client, 5000, `listen "${channel}"`);
      check = setInterval(() => {
        execute(client, 5000, 'select').then(() => (pause = 100), hangUp);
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
