import { setTimeout as sleep } from 'node:timers/promises';
import { PostriderError } from 'postrider';
import { TestClock } from 'postrider/testing';
import { expect, vi } from 'vitest';
import { items } from './post.js';

/** When `openAtRest` starts. */
export const START = Date.parse('2030-01-01T00:00:00Z');

/** The seconds that have passed on a clock that began at `START`. */
export const seconds = (clock) => (clock.now().getTime() - START) / 1000;

/** A test clock that soon gives up on a handler that hangs. */
export const impatientClock = () => new TestClock(START, { patience: '100ms' });

export const range = (length) => Array.from({ length }, (_, n) => n);

/** Messages for `publishMany`, whose data counts from 0. */
export const numbered = (count, topic, options = {}) => range(count).map((data) => ({ topic, data, ...options }));

/** Queues that each subscribe to their own name. */
export const queuesNamed = (names, options = {}) =>
  Object.fromEntries(names.map((name) => [name, { subscribe: name, ...options }]));

export const states = async (post, filter = {}) => (await items(post, filter)).map(({ state }) => state);

export const outcomes = (item) => item.history.map(({ outcome }) => outcome);

/** Waits until an expectation holds. */
export const eventually = (expectation) => vi.waitFor(expectation, { timeout: 30_000, interval: 10 });

/** Leaves time for something that must not happen. A slow machine can make it miss a fault, but never invent one. */
export const pause = () => sleep(150);

export const hang = () => new Promise(() => {});

export const fail = () => {
  throw new Error('It broke');
};

/** A handler whose calls stay in `running` until the test ends them. */
export function holding() {
  const running = [];
  const started = [];
  let open = false;
  const handler = (delivery) => {
    started.push(delivery);
    return open || new Promise((resolve, reject) => running.push({ delivery, resolve, reject }));
  };
  return Object.assign(handler, {
    running,
    started,
    /** Waits for this many to be running, and sees that no more start. */
    async settlesAt(count) {
      await eventually(() => expect(running.length).toBeGreaterThanOrEqual(count));
      await pause();
      expect(running.length).toBe(count);
    },
    /** Lets those that are running succeed, and all later ones too. */
    open() {
      open = true;
      for (const { resolve } of running.splice(0)) resolve();
    },
  });
}

/** Expects a promise, or a synchronous call, to give a `PostriderError` with this code and these words. */
export async function refused(call, code, words: string | RegExp = '') {
  const error = await (async () => (typeof call === 'function' ? call() : call))().then(
    () => expect.fail(`Expected ${code} (${words}), but it was accepted`),
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(PostriderError);
  expect(error.message).toMatch(words);
  expect(error.code, error.message).toBe(code);
}
