import { setTimeout as sleep } from 'node:timers/promises';

/** Waits for the last exchange on a connection, but not for long, and whatever comes of it: the broker may be gone. */
export async function briefly(farewell: Promise<unknown>): Promise<void> {
  await Promise.race([farewell, sleep(1000, undefined, { ref: false })]).catch(() => {});
}
