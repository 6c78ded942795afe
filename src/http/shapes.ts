import { z } from 'zod';
import { filterFields } from '../admin/filter.js';

/** The API's answers, for the OpenAPI document. A field that has no value is left out. */

const { int, number, string, boolean, array, object } = z;
const time = z.iso.datetime();
export const strings = z.record(string(), string());
const milliseconds = number().describe('In milliseconds.');
const anyObject = z.record(string(), z.unknown());
export const state = filterFields.state.unwrap().options[0];
export const data = z.unknown().describe('Any JSON value, passed on byte for byte.');
export const instant = z.union([z.iso.datetime({ offset: true }), int()]).describe('ISO 8601, or epoch milliseconds.');

export const problem = object({ title: string(), status: int(), code: string(), detail: string() });
export const count = object({ count: int() });

export const published = object({
  id: string(),
  duplicate: boolean(),
  deliveries: array(object({ id: string(), queue: string() })),
});

const delivery = {
  id: string().describe('The same on every attempt.'),
  messageId: string(),
  queue: string(),
  topic: string(),
  data,
  headers: strings,
  tenant: string().optional(),
  key: string().optional(),
  publishedAt: time,
};

export const pulled = object({ ...delivery, receipt: string(), attempt: int(), secret: strings.optional() });

export const item = object({
  ...delivery,
  json: string().describe('The text of data, for readers that would round its numbers.'),
  priority: int(),
  state,
  dueAt: time,
  expiresAt: time.optional(),
  endedAt: time.optional(),
  attempts: int(),
  secretState: z.enum(['present', 'erased']).optional(),
  history: array(object({ at: time, outcome: string(), error: string().optional(), note: string().optional() })),
});

export const deadGroup = object({
  queue: string(),
  error: string(),
  count: int(),
  lastAt: time,
  ids: array(string()).describe('Newest first.'),
});

export const queue = object({ name: string(), options: anyObject, paused: boolean() });

export const queueStatus = queue.extend({
  counts: z.record(state, int()),
  capped: boolean().describe('Counting stopped early, so the counts and the age are lower bounds.'),
  cap: number().describe('A count that has reached this may be higher.'),
  oldestDueAge: milliseconds.nullable(),
  breaker: z.enum(['open', 'closed']),
});

export const routing = object({
  queues: array(object({ name: string(), delay: milliseconds })),
  cancels: array(string()),
});

const pool = object({ used: int(), size: int() });

export const worker = object({
  id: string(),
  host: string(),
  pid: int(),
  queues: array(string()),
  fair: pool,
  burst: pool,
  delivered: int(),
  failed: int(),
  dead: int(),
  expired: int(),
  starts: int(),
  lateness: milliseconds.describe('The sum, over all starts, of the milliseconds past the due time.'),
  age: milliseconds,
});

export const backlog = object({ queue: string(), tenant: string().optional(), due: int() });
export const upcoming = object({ queue: string(), at: time, count: int() });
export const unrouted = object({ topic: string(), count: int() });
export const schedule = object({ name: string(), cron: string(), timeZone: string(), topic: string(), nextAt: time });
export const inspection = object({ plainSecrets: int(), oldestSnapshotAge: milliseconds.nullable() });

export const endpoint = object({
  id: string(),
  queue: string(),
  url: string(),
  subscribe: array(string()),
  tenant: string().optional(),
  description: string().optional(),
  headerNames: array(string()),
  concurrency: int().optional(),
  rate: string().optional(),
  enabled: boolean(),
  disabledReason: string().optional(),
});

/** The answer that carries a list. */
export function items(one: z.ZodType): z.ZodObject {
  return object({ items: array(one) });
}
