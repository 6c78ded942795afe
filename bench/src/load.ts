import { randomBytes } from 'node:crypto';
import type { Client, Message, Payload } from './contenders/contender.js';

/** The one queue of most cases. */
export const QUEUE = 'orders';

export const queueNames = (count: number) => Array.from({ length: count }, (_, n) => `queue${n}`);

// Random, so that compression does not shrink large messages to nothing.
const NOISE = randomBytes(800_000).toString('base64url');

export function payload(n: number, bytes = 200): Payload {
  const start = n % 1000;
  return { n, text: NOISE.slice(start, start + bytes - '{"n":100000,"text":""}'.length) };
}

export const plainMessage = (n: number): Message => ({ data: payload(n) });

/** Milliseconds since 1970, finer than Date.now and comparable between processes. */
export const now = () => performance.timeOrigin + performance.now();

export const perSecond = (count: number, since: number) => (count * 1000) / (now() - since);

export function percentile(values: number[], percent: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1]!;
}

/** Publishes `count` messages, in calls of at most 1,000 messages or about 10 MB. */
export async function fill(client: Client, count: number, make = plainMessage, queue = QUEUE): Promise<void> {
  const perCall = Math.min(1000, Math.ceil(10_000_000 / make(0).data.text.length));
  for (let done = 0; done < count; done += perCall) {
    const messages = Array.from({ length: Math.min(perCall, count - done) }, (_, n) => make(done + n));
    await client.publishMany(queue, messages);
  }
}

/** Calls per second that `callers` loops reach in `ms`, after a fifth of that time to warm up. */
export async function callRate(callers: number, ms: number, call: (n: number, caller: number) => Promise<unknown>) {
  let calls = 0;
  async function keepCalling(duration: number) {
    const [start, before] = [now(), calls];
    const loop = async (caller: number) => {
      while (now() < start + duration) await call(calls++, caller);
    };
    await Promise.all(Array.from({ length: callers }, (_, caller) => loop(caller)));
    return perSecond(calls - before, start);
  }
  await keepCalling(ms / 5);
  return keepCalling(ms);
}

/** A promise with its resolver. */
export function latch() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export const residentMegabytes = () => process.memoryUsage.rss() / 2 ** 20;

/** Samples this process's memory, and gives a function that reads the peak in MB. */
export function watchMemory(): () => number {
  let peak = 0;
  const sample = () => {
    peak = Math.max(peak, residentMegabytes());
    return peak;
  };
  setInterval(sample, 50).unref();
  return sample;
}

/** One of `count` tenants, where the kth gets about 1/k as much as the first. */
export const unlikeTenant = (n: number, count: number) => `shop-${Math.floor(count ** ((n * 0.618034) % 1))}`;
