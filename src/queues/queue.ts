import { check } from '../api/check.js';
import { expressionOf } from '../policy/patterns.js';
import type { QueueWrite, StoredQueue } from '../store/records.js';
import { queueOptions, type Rules, type StoredOptions } from './options.js';

/** The key under which a queue is filed for routing: its tenant, if it has one, and a literal start of its topics. */
export function anchor(tenant: string, prefix: string): string {
  return `${tenant}\x1f${prefix}`;
}

/** Options that a newer release has written are passed over, so that an upgrade can roll. */
function rulesOf({ name, options }: Pick<StoredQueue, 'name' | 'options'>): Rules {
  const known = Object.entries(JSON.parse(options)).filter(([option]) => option in queueOptions.in.shape);
  return check(queueOptions, Object.fromEntries(known), `Queue "${name}"`);
}

function anchorsOf({ subscribe, cancelOn, tenant = '' }: Rules): string[] {
  return [...new Set([...subscribe.prefixes, ...(cancelOn?.prefixes ?? [])])].map((prefix) => anchor(tenant, prefix));
}

/** Adds the parts of a queue's options that SQL reads. */
export function toWrite(queue: Omit<StoredQueue, 'id' | 'version'>, before: Queue | undefined): QueueWrite {
  const rules = rulesOf(queue);
  const { subscribe, cancelOn, tenant = null, delay, ttl = null, ordered } = rules;
  const matchers = { anchors: anchorsOf(rules), accepts: subscribe.source, cancels: cancelOn?.source ?? null };
  const rates = (of?: Rules): string => `${of?.limits?.queue.interval} ${of?.limits?.tenant.interval}`;
  return {
    ...queue,
    ...matchers,
    tenant,
    delay,
    ttl,
    ordered,
    reordered: ordered && before?.rules.ordered === false,
    rerated: rates(rules) !== rates(before?.rules),
  };
}

/** One version of a queue's definition. It never changes: the catalog replaces it. */
export class Queue {
  readonly id: number;
  readonly name: string;
  readonly stored: StoredQueue;
  readonly rules: Rules;
  readonly anchors: string[];
  readonly #accepts: RegExp;
  readonly #cancels: RegExp | undefined;

  constructor(stored: StoredQueue) {
    this.id = stored.id;
    this.name = stored.name;
    this.stored = stored;
    this.rules = rulesOf(stored);
    this.anchors = stored.removed ? [] : anchorsOf(this.rules);
    this.#accepts = expressionOf(this.rules.subscribe);
    this.#cancels = this.rules.cancelOn && expressionOf(this.rules.cancelOn);
  }

  /** As they were given, less `settings`. */
  get options(): StoredOptions {
    return JSON.parse(this.stored.options);
  }

  serves(tenant: string): boolean {
    return (this.rules.tenant ?? tenant) === tenant;
  }

  accepts(topic: string): boolean {
    return this.#accepts.test(topic);
  }

  isCancelledBy(topic: string): boolean {
    return this.#cancels?.test(topic) ?? false;
  }
}
