import { once } from 'node:events';
import { caller } from './caller.js';
import { eventually, range } from './scenes.js';
import type { Store } from './stores.js';

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

/** Messages whose data counts from 0, each with the options that `optionsOf` gives for that number. */
export function varied(count: number, topic: string, optionsOf: (n: number) => object) {
  return range(count).map((data) => ({ topic, data, ...optionsOf(data) }));
}

/** A handler that notes each call, with the test clock's time since it was made, and then does `act`. */
export function spy(clock, act = (_delivery, _at) => {}) {
  const start = clock.now().getTime();
  const calls = [];
  const handler = (delivery) => {
    const { data, queue, tenant, key, attempt } = delivery;
    const at = clock.now().getTime() - start;
    calls.push({ data, queue, tenant, key, attempt, at });
    return act(delivery, at);
  };
  return Object.assign(handler, { calls, seen: (field = 'data') => calls.map((call) => call[field]) });
}

/** A handler whose calls hang until the test ends them with `succeed` or `fail`. */
export function stalling() {
  const calls = [];
  const handler = (delivery) => new Promise((succeed, fail) => calls.push({ delivery, succeed, fail }));
  return Object.assign(handler, {
    calls,
    seen: () => calls.map(({ delivery }) => delivery.data),
    /** Waits for the call with this number, counted from 1. */
    async call(number: number) {
      await eventually(() => {
        if (calls.length < number) throw new Error(`The handler had ${calls.length} calls, and not ${number}`);
      });
      return calls[number - 1];
    },
  });
}

/** Gives the reason once the delivery's signal has aborted. */
export async function aborted({ signal }) {
  if (!signal.aborted) await once(signal, 'abort');
  return signal.reason;
}

/** Begins a transaction on a connection of the application's own. */
export async function begin(store: Store, database: string) {
  const { tx, sql } = await caller(store, database);
  await sql('BEGIN');
  return { tx, commit: () => sql('COMMIT'), rollback: () => sql('ROLLBACK') };
}
