/**
 * The contract at its plainest: a list of deliveries, and a clock that moves one second at a time. Times are in seconds.
 * A message's data is its script: what each call of its handler does, with success once the script has run out.
 */

type Act = 'fail' | 'snooze' | 'giveUp' | 'retryAfter';

export const WINDOW = 20;
export const SNOOZE = 4;
export const RETRY_AFTER = 6;
export const DEAD_TOPIC = 'dead';

export const QUEUES = {
  plain: { subscribe: ['a', 'b'], delays: [2, 5], deadTopic: DEAD_TOPIC },
  ordered: { subscribe: ['a', 'b'], delays: [3, 3, 7], ordered: true, cancelOn: ['stop'] },
  delayed: { subscribe: ['a'], delays: [9], delay: 5, ttl: 12, cancelOn: ['b', 'stop'], tenant: 't' },
  letters: { subscribe: [DEAD_TOPIC], delays: [], deadTopic: DEAD_TOPIC },
};

const unfinished = ({ state }) => state === 'waiting';

export class Model {
  now = 0;
  deliveries = [];
  readonly paused = new Set<string>();
  readonly #keys = new Map<string, number>();

  /** Whether it was a duplicate. `data.name` tells messages apart. */
  publish({ topic, data, tenant, key, delay = 0, ttl = Infinity, replace = false, idempotencyKey = undefined }) {
    if (idempotencyKey) {
      const scope = [topic, tenant, idempotencyKey].join();
      if (this.now < (this.#keys.get(scope) ?? 0)) return true;
      this.#keys.set(scope, this.now + WINDOW);
    }
    for (const earlier of key ? this.deliveries : []) {
      const cancels = QUEUES[earlier.queue].cancelOn?.includes(topic) || (replace && earlier.topic === topic);
      if (!cancels || earlier.key !== key || earlier.tenant !== tenant) continue;
      if (earlier.state === 'dead') earlier.superseded = true;
      if (unfinished(earlier)) earlier.state = 'cancelled';
    }
    for (const [queue, rules] of Object.entries<Record<string, never>>(QUEUES)) {
      if (!rules.subscribe.includes(topic) || (rules.tenant ?? tenant) !== tenant) continue;
      const due = this.now + delay + (rules.delay ?? 0);
      const expires = Math.min(this.now + delay + ttl, due + (rules.ttl ?? Infinity));
      this.deliveries.push({ queue, topic, data, tenant, key, due, expires, state: 'waiting', attempts: 0, calls: [] });
    }
    return false;
  }

  cancel(filter) {
    return { cancelled: this.#change(filter, 'waiting', { state: 'cancelled' }), running: 0 };
  }

  reschedule(filter, delay) {
    return { count: this.#change(filter, 'waiting', { due: this.now + delay }) };
  }

  redrive(filter) {
    const skipped = { expired: 0, superseded: 0, secretErased: 0, queueRemoved: 0 };
    const stayDead = this.deliveries.filter(
      (one) => one.state === 'dead' && (one.superseded || one.expires <= this.now),
    );
    for (const one of stayDead) one.state = one.superseded ? 'superseded' : 'too late';
    skipped.superseded = this.#change(filter, 'superseded', {});
    skipped.expired = this.#change(filter, 'too late', {});
    const count = this.#change(filter, 'dead', { state: 'waiting', due: this.now, attempts: 0, started: false });
    for (const one of stayDead) one.state = 'dead';
    return { count, skipped };
  }

  discard(filter) {
    const count = this.#change(filter, 'dead', { state: 'discarded' });
    this.deliveries = this.deliveries.filter(({ state }) => state !== 'discarded');
    return { count };
  }

  /** Does what is due now, and then at each of the next seconds. */
  advance(seconds: number) {
    for (const end = this.now + seconds; ; this.now++) {
      while (this.#step());
      if (this.now === end) return;
    }
  }

  #change(filter, state, change) {
    const wanted = Object.entries({ ...filter, state });
    const matching = this.deliveries.filter((delivery) => wanted.every(([field, value]) => delivery[field] === value));
    for (const delivery of matching) Object.assign(delivery, change);
    return matching.length;
  }

  #step(): boolean {
    const waiting = this.deliveries.filter(unfinished);
    const late = waiting.find(({ expires }) => expires <= this.now);
    const heldBack = (one) =>
      QUEUES[one.queue].ordered &&
      one.key &&
      waiting.some(
        (other) =>
          other !== one && other.started && ['queue', 'tenant', 'key'].every((field) => other[field] === one[field]),
      );
    const next = waiting.find((one) => one.due <= this.now && !this.paused.has(one.queue) && !heldBack(one));
    if (late) this.#bury(late, 'expired');
    else if (next) this.#attempt(next);
    return Boolean(late ?? next);
  }

  #attempt(delivery) {
    const { delays } = QUEUES[delivery.queue];
    const act: Act | undefined =
      delivery.topic === DEAD_TOPIC ? undefined : delivery.data.script[delivery.calls.length];
    delivery.calls.push(this.now);
    delivery.started = true;
    if (act !== 'snooze') delivery.attempts++;
    if (!act) delivery.state = 'delivered';
    else if (act === 'snooze') delivery.due = this.now + SNOOZE;
    else if (act === 'giveUp' || delivery.attempts > delays.length) this.#bury(delivery, 'dead');
    else delivery.due = this.now + (act === 'retryAfter' ? RETRY_AFTER : delays[delivery.attempts - 1]);
  }

  #bury(delivery, state) {
    const { queue, topic, data, tenant, key } = delivery;
    delivery.state = state;
    if (QUEUES[queue].deadTopic && topic !== DEAD_TOPIC) this.publish({ topic: DEAD_TOPIC, data, tenant, key });
  }
}
