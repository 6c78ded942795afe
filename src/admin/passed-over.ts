import { compile, expressionOf } from '../policy/patterns.js';
import type { Queue } from '../queues/queue.js';

/** A queue whose patterns cover a topic, and that still would not get the message. */
export interface PassedOver {
  name: string;
  reason: 'removed' | 'excluded' | 'otherTenant';
  /** For `excluded`: the pattern that excludes the topic. */
  pattern?: string;
  /** For `otherTenant`: the only tenant whose messages it takes. */
  tenant?: string;
}

const matches = (pattern: string, topic: string): boolean => expressionOf(compile([pattern])).test(topic);

export function whyPassedOver(queue: Queue, topic: string, tenant: string): PassedOver | undefined {
  const { name, rules, stored } = queue;
  if (queue.accepts(topic)) {
    if (stored.removed) return { name, reason: 'removed' };
    return queue.serves(tenant) ? undefined : { name, reason: 'otherTenant', tenant: rules.tenant };
  }
  if (stored.removed || queue.fault !== undefined) return undefined;
  const patterns = [queue.options.subscribe].flat();
  const pattern = patterns.find((one) => one.startsWith('!') && matches(one.slice(1), topic));
  const isIncluded = (): boolean => patterns.some((one) => !one.startsWith('!') && matches(one, topic));
  return pattern !== undefined && isIncluded() ? { name, reason: 'excluded', pattern } : undefined;
}
