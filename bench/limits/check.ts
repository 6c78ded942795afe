import { setTimeout as sleep } from 'node:timers/promises';
import type { Message, Postrider } from '../../dist/index.js';
import { machineTime, type startFleet } from '../../test/support/fleet.js';

export type Fleet = Awaited<ReturnType<typeof startFleet>>;

/** A measurement, and the bound that it must keep if it has one. */
export interface Figure {
  name: string;
  value: number;
  least?: number;
  most?: number;
}

export const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1]!;

/** Publishes `count` messages whose data counts from 0, a thousand to a call. */
export async function fill(
  post: Postrider,
  count: number,
  message: (n: number) => Omit<Message, 'data'>,
): Promise<void> {
  const messages = Array.from({ length: count }, (_, data) => ({ ...message(data), data }));
  while (messages.length > 0) await post.publishMany(messages.splice(0, 1000));
}

/** Publishes single messages, each with a new key, and gives the milliseconds from each call to its handler's start. */
export async function waits(
  post: Postrider,
  fleet: Fleet,
  count: number,
  message: Omit<Message, 'data'>,
): Promise<number[]> {
  const prefix = `single ${machineTime()} `;
  const called: number[] = [];
  for (let data = 0; data < count; data++) {
    called.push(machineTime());
    await post.publishMany([{ ...message, data, key: prefix + data }]);
    // Uneven, so that the calls do not fall in step with polling.
    await sleep(100 + ((data * 37) % 100));
  }
  const spans = await fleet.successes(count, ({ key }) => key?.startsWith(prefix) ?? false);
  return spans.map(({ data, start }) => start - called[data]!);
}
