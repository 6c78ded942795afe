/**
 * The contract at its plainest: a list of deliveries, and a clock that moves one second at a time. Times are in seconds.
 * A message's data is its script: what each call of its handler does, with success once the script has run out.
 */

type Act = 'fail' | 'snooze' | 'giveUp' | 'retryAfter';

export const WINDOW = 20;
export const SNOOZE = 4;
export const RETRY_AFTER = 6;
export const DEAD_TOPIC = 'dead';

export const ENDED_TOPIC = 'ended';
export const END_STATES = ['delivered', 'dead', 'expired', 'cancelled'];

export const QUEUES = {
  plain: { subscribe: ['a', 'b'], delays: [2, 5], deadTopic: DEAD_TOPIC },
  ordered: { subscribe: ['a', 'b'], delays: [3, 3, 7], ordered: true, cancelOn: ['stop'] },
  delayed: { subscribe: ['a'], delays: [9], delay: 5, ttl: 12, cancelOn: ['b', 'stop'], tenant: 't' },
  digested: { subscribe: ['c'], delays: [4, 9], digest: { wait: 5, size: 3 }, cancelOn: ['stop'] },
  debounced: { subscribe: ['c'], delays: [3, 8], debounce: { wait: 4, maxWait: 7 }, cancelOn: ['stop'] },
  endings: { subscribe: [ENDED_TOPIC], delays: [] },
  letters: { subscribe: [DEAD_TOPIC], delays: [], deadTopic: DEAD_TOPIC },
};

const unfinished = ({ state }) => state === 'waiting';
const sameKey = (a, b) => ['queue', 'tenant', 'key'].every((field) => a[field] === b[field]);
const gathering = (queue) => QUEUES[queue].digest ?? QUEUES[queue].debounce;

export class Model {
  now = 0;
  deliveries = [];
  readonly paused = new Set<string>();
  readonly #keys = new Map<string, number>();
  readonly #groups = new Set();
  /** Deliveries whose key has to be debounced or digested again. */
  readonly #changed = [];

  /** Whether each was a duplicate. A list of nothing but duplicates announces nothing. */
  publishMany(messages, whenEnded = undefined) {
    const before = this.deliveries.length;
    const duplicates = messages.map((one) => this.publish(one));
    if (whenEnded && (messages.length === 0 || duplicates.includes(false)))
      this.#groups.add({ whenEnded, left: this.deliveries.slice(before), ended: [] });
    return duplicates;
  }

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
      if (unfinished(earlier)) this.#alter(earlier, { state: 'cancelled' });
    }
    for (const [queue, rules] of Object.entries<Record<string, never>>(QUEUES)) {
      if (!rules.subscribe.includes(topic) || (rules.tenant ?? tenant) !== tenant) continue;
      const due = this.now + delay + (rules.delay ?? gathering(queue)?.wait ?? 0);
      const expires = Math.min(this.now + delay + ttl, due + (rules.ttl ?? Infinity));
      this.deliveries.push({ queue, topic, data, tenant, key, due, expires, state: 'waiting', attempts: 0, calls: [] });
      if (rules.digest) this.#changed.push(this.deliveries.at(-1));
    }
    return false;
  }

  cancel(filter) {
    return { cancelled: this.#change(filter, 'waiting', { state: 'cancelled' }), running: 0 };
  }

  reschedule(filter, delay) {
    return {
      count: this.#change(filter, 'waiting', { due: this.now + delay, fallenDue: false, member: false, leads: false }),
    };
  }

  redrive(filter) {
    const skipped = { expired: 0, superseded: 0, secretErased: 0, queueRemoved: 0 };
    const stayDead = this.deliveries.filter(
      (one) => one.state === 'dead' && (one.superseded || one.expires <= this.now),
    );
    for (const one of stayDead) one.state = one.superseded ? 'superseded' : 'too late';
    skipped.superseded = this.#change(filter, 'superseded', {});
    skipped.expired = this.#change(filter, 'too late', {});
    const fresh = { attempts: 0, started: false, fallenDue: false, member: false, leads: false, firstDue: undefined };
    const count = this.#change(filter, 'dead', { state: 'waiting', due: this.now, ...fresh });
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
    for (const delivery of matching) this.#alter(delivery, change);
    return matching.length;
  }

  /** A key is looked at again when the delivery whose turn it is, or a digest's member, ends or gives up its turn. */
  #alter(one, change) {
    const hasTurn = () =>
      unfinished(one) && Boolean(QUEUES[one.queue].digest ? one.member : one.started || one.fallenDue);
    const had = hasTurn();
    Object.assign(one, change);
    if (had && !hasTurn()) this.#changed.push(one);
  }

  #gather() {
    for (const one of this.deliveries.filter(unfinished)) {
      if (one.fallenDue || one.due > this.now) continue;
      one.fallenDue = true;
      this.#changed.push(one);
    }
    for (const changed of this.#changed.splice(0)) {
      const { digest, debounce } = QUEUES[changed.queue];
      const waiting = this.deliveries.filter((one) => unfinished(one) && sameKey(one, changed));
      if (changed.key && digest) this.#digest(waiting, digest);
      if (changed.key && debounce) this.#debounce(changed, waiting, debounce);
    }
  }

  #digest(waiting, { wait, size }) {
    const arrived = waiting.filter(({ due }) => due - wait <= this.now).slice(0, size);
    const closes = arrived.length === size || arrived.some(({ due }) => due <= this.now);
    if (closes && !waiting.some(({ member }) => member))
      for (const one of arrived) Object.assign(one, { member: true, due: Math.min(one.due, this.now) });
    const members = waiting.filter(({ member }) => member);
    if (members.length > 0 && !members.some(({ leads }) => leads))
      Object.assign(members[0], { leads: true, due: Math.max(...members.map(({ due }) => due)) });
  }

  #debounce(changed, waiting, { wait, maxWait }) {
    const arrived = waiting.filter(({ due, started }) => started || due - wait <= this.now);
    const firstDue = Math.min(...arrived.map((one) => one.firstDue ?? one.due));
    const latest = arrived.pop();
    for (const one of arrived) one.state = 'cancelled';
    if (arrived.length > 0) Object.assign(latest, { firstDue, due: Math.min(latest.due, firstDue - wait + maxWait) });
    for (const one of latest ? this.deliveries.slice(0, this.deliveries.indexOf(latest)) : [])
      if (one.state === 'dead' && sameKey(one, changed)) one.superseded = true;
  }

  /** Each delivery counts once, so a redrive changes nothing for its group. */
  #announce() {
    for (const group of this.#groups) {
      group.ended.push(...group.left.filter((one) => !unfinished(one)).map(({ state }) => state));
      group.left = group.left.filter(unfinished);
      if (group.left.length > 0) continue;
      this.#groups.delete(group);
      this.publish(group.whenEnded);
      this.deliveries.at(-1).counts = END_STATES.map(
        (wanted) => group.ended.filter((state) => state === wanted).length,
      );
    }
  }

  #step(): boolean {
    this.#gather();
    this.#announce();
    const waiting = this.deliveries.filter(unfinished);
    const late = waiting.find(({ expires }) => expires <= this.now);
    const heldBack = (one) =>
      QUEUES[one.queue].ordered &&
      one.key &&
      waiting.some((other) => other !== one && other.started && sameKey(other, one));
    const follows = (one) => QUEUES[one.queue].digest && one.key && !one.leads;
    const next = waiting.find(
      (one) => one.due <= this.now && !this.paused.has(one.queue) && !heldBack(one) && !follows(one),
    );
    if (late) this.#bury(late, 'expired');
    else if (next) this.#call(next.leads ? waiting.filter((one) => one.member && sameKey(one, next)) : [next]);
    return Boolean(late ?? next);
  }

  /** The script of a digest's latest member decides for them all. */
  #call(members) {
    const latest = members.at(-1);
    const act = latest.topic === DEAD_TOPIC ? undefined : latest.data.script[latest.calls.length];
    for (const member of members) this.#attempt(member, act);
    this.#changed.push(latest);
  }

  #attempt(delivery, act: Act | undefined) {
    const { delays } = QUEUES[delivery.queue];
    delivery.calls.push(this.now);
    Object.assign(delivery, { started: true, fallenDue: false, leads: false });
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
