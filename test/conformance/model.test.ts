import fc from 'fast-check';
import { GiveUp, RetryAfter, Snooze } from 'postrider';
import { expect, test } from 'vitest';
import { DEAD_TOPIC, END_STATES, ENDED_TOPIC, Model, QUEUES, RETRY_AFTER, SNOOZE, WINDOW } from '../support/model.js';
import { items, openAtRest } from '../support/post.js';
import { eachStore } from '../support/stores.js';

/** For a longer hunt: MODEL_SEED=7 MODEL_RUNS=500 npx vitest run model --testTimeout 0 */
const { MODEL_SEED = 2030, MODEL_RUNS = 10 } = process.env;

const seconds = (count) => (count === undefined ? undefined : count * 1000);
const THROWN = {
  fail: new Error('no'),
  snooze: new Snooze(seconds(SNOOZE)),
  giveUp: new GiveUp('never'),
  retryAfter: new RetryAfter(seconds(RETRY_AFTER)),
};
const queues = Object.fromEntries(
  Object.entries(QUEUES).map(([name, { delays, delay, ttl, digest, debounce, ...rules }]) => [
    name,
    {
      ...rules,
      retry: { delays: delays.map(seconds) },
      delay: seconds(delay),
      ttl: seconds(ttl),
      digest: digest && { ...digest, wait: seconds(digest.wait) },
      debounce: debounce && { wait: seconds(debounce.wait), maxWait: seconds(debounce.maxWait) },
    },
  ]),
);

const oneOf = fc.constantFrom;
const queue = oneOf('plain', 'ordered', 'delayed', 'digested', 'debounced');
const message = fc.record({
  topic: oneOf('a', 'a', 'a', 'b', 'b', 'c', 'c', 'c', 'c', 'c', 'stop'),
  script: fc.array(oneOf('fail', 'fail', 'fail', 'snooze', 'giveUp', 'retryAfter'), { maxLength: 4 }),
  tenant: oneOf('t', 't', undefined),
  key: oneOf('k', 'k', 'l', undefined),
  delay: oneOf(0, 0, 0, 1, 4, 11),
  ttl: oneOf(undefined, undefined, undefined, 2, 15),
  priority: oneOf(0, 0, 1, -1),
  replace: oneOf(false, false, false, false, true),
  idempotencyKey: oneOf(undefined, undefined, undefined, 'i'),
});
const filter = fc.oneof(
  fc.record({ queue }),
  fc.record({ queue, key: oneOf('k', 'l') }),
  fc.record({ topic: oneOf('a', 'b', 'c'), tenant: oneOf('t'), key: oneOf('k', 'l') }),
);
const step = (name, weight, ...values) => ({ weight, arbitrary: fc.tuple(fc.constant(name), ...values) });
const steps = fc.array(
  fc.oneof(
    step('publish', 8, fc.array(message, { maxLength: 6 }), fc.boolean()),
    step('advance', 6, fc.integer({ min: 1, max: 6 })),
    step('cancel', 1, filter),
    step('reschedule', 2, filter, fc.nat(8)),
    step('redrive', 2, filter),
    step('discard', 1, filter),
    step('pause', 1, queue),
    step('resume', 2, queue),
  ),
  { maxLength: 60, size: 'max' },
);

/** Dead letters of one instant may be published in any order, so deliveries are compared as a set. */
const lines = (deliveries) =>
  deliveries
    .map(
      ({ queue, data, state, attempts, calls, counts = '' }) =>
        `${queue} ${data.name} ${state} ${attempts} at ${calls} ${counts}`,
    )
    .sort();

/** The order in which the ordered queue ran each key's deliveries must never go back within one instant. */
function expectOrder(calls) {
  const last = new Map();
  for (const { scope, name, first } of calls.splice(0)) {
    if (first) expect(name, `the order of ${scope}`).toBeGreaterThan(last.get(scope) ?? -1);
    if (first) last.set(scope, name);
  }
}

async function compare(store, options, script) {
  const { post, clock, errors } = await openAtRest(store, { ...options, queues, idempotencyWindow: seconds(WINDOW) });
  const model = new Model();
  const start = clock.now().getTime();
  const times = new Map();
  const order = [];
  let names = 0;
  post.work({
    '*'({ id, queue, topic, data, tenant, key, digest = [{ id }] }) {
      const earlier = times.get(id) ?? [];
      const at = (clock.now().getTime() - start) / 1000;
      for (const member of digest) times.set(member.id, [...(times.get(member.id) ?? []), at]);
      if (queue === 'ordered' && key)
        order.push({ scope: `${tenant} ${key} at ${at}`, name: data.name, first: !earlier.length });
      const act = topic !== DEAD_TOPIC && data.script[earlier.length];
      if (act) throw THROWN[act];
    },
  });
  const mend = (name) => async (which) => expect(await post.deliveries[name](which)).toEqual(model[name](which));
  const perform = {
    async publish(drafts, grouped) {
      const messages = drafts.map(({ script, replace, ...fields }) => ({
        ...fields,
        // Expiry could race with the closing of a digest at the same instant, and either order is right.
        ttl: fields.topic === 'c' ? undefined : fields.ttl,
        replace: replace && fields.key !== undefined,
        data: { name: names++, script },
      }));
      const whenEnded = grouped ? { topic: ENDED_TOPIC, data: { name: names++, script: [] } } : undefined;
      const results = await post.publishMany(
        messages.map((m) => ({ ...m, delay: seconds(m.delay), ttl: seconds(m.ttl) })),
        { whenEnded },
      );
      expect(results.map(({ duplicate }) => duplicate)).toEqual(model.publishMany(messages, whenEnded));
    },
    async reschedule(which, delay) {
      expect(await post.deliveries.reschedule(which, { delay: seconds(delay) })).toEqual(
        model.reschedule(which, delay),
      );
    },
    advance: (length) => clock.advance(seconds(length)).then(() => model.advance(length)),
    pause: (name) => post.queues.pause(name).then(() => model.paused.add(name)),
    resume: (name) => post.queues.resume(name).then(() => model.paused.delete(name)),
    cancel: mend('cancel'),
    redrive: mend('redrive'),
    discard: mend('discard'),
  };
  try {
    for (const [name, ...values] of [
      ...script,
      ...Object.keys(QUEUES).map((one) => ['resume', one]),
      ['advance', 600],
    ]) {
      await perform[name](...values);
      await perform.advance(0);
      const stored = (await items(post)).map((item) => ({
        ...item,
        calls: times.get(item.id) ?? [],
        counts: item.topic === ENDED_TOPIC ? END_STATES.map((state) => item.headers[`postrider-${state}`]) : undefined,
      }));
      expect(lines(stored), `after ${name} at ${model.now} s`).toEqual(lines(model.deliveries));
      expectOrder(order);
    }
    expect([await items(post, { state: ['waiting', 'running'] }), errors]).toEqual([[], []]);
  } finally {
    await post.close();
  }
}

eachStore('random publishes, failures, mends and clock steps', (store) => {
  test('leave every delivery as the reference model does, attempted at the same times', async () => {
    const database = await store.database();
    let runs = 0;
    const property = fc.asyncProperty(steps, (script) => compare(store, { database, schema: `run${runs++}` }, script));
    await fc.assert(property, {
      seed: Number(MODEL_SEED),
      numRuns: Number(MODEL_RUNS),
      includeErrorInReport: true,
      endOnFailure: true,
    });
  });
});
