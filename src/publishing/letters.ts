import { deliveryId } from '../ids.js';
import type { Queue } from '../queues/queue.js';
import { DIRECT_HEADER, type Row } from '../store/records.js';
import type { Draft } from './draft.js';

const REASON_HEADER = 'postrider-dead-reason';

/** The message that announces a delivery's death or expiry on its queue's `deadTopic`, if there is to be one. */
export function deadLetter({ name, rules }: Queue, row: Row, reason: string): Draft | undefined {
  if (rules.deadTopic === undefined) return undefined;
  let original: Record<string, string>;
  try {
    JSON.parse(row.json);
    original = JSON.parse(row.headers ?? '{}') ?? {};
  } catch {
    return undefined;
  }
  // A dead letter never produces another, so queues cannot feed each other for ever.
  if (original[REASON_HEADER] !== undefined) return undefined;
  const headers = JSON.stringify({
    ...original,
    [DIRECT_HEADER]: undefined,
    [REASON_HEADER]: reason,
    'postrider-dead-queue': name,
    'postrider-dead-topic': row.topic,
    'postrider-dead-delivery': deliveryId(row),
  });
  const { json, tenant, key } = row;
  const plain = { at: null, delay: 0, ttl: null, priority: 0, replace: false, once: null, secret: null, queue: null };
  return { topic: rules.deadTopic, json, size: json.length + headers.length, tenant, key, headers, ...plain };
}
