import { z } from 'zod';
import { filterFields } from '../admin/filter.js';
import { duration, identifier } from '../api/check.js';
import { LIMITS } from './limits.js';
import { SCOPES } from './options.js';

/** The API's data. The OpenAPI document names each schema after its export. A field that has no value is left out. */

const { int, number, string, boolean, array, object } = z;
const time = z.iso.datetime();
const strings = z.record(string(), string());
const milliseconds = number().describe('In milliseconds.');
const next = string().nullable().describe('Pass it as after for the next page.');
const anyObject = z.record(string(), z.unknown());
export const state = filterFields.state.unwrap().options[0];
const data = z.unknown().describe('Any JSON value, passed on byte for byte.');
export const instant = z.union([z.iso.datetime({ offset: true }), int()]).describe('ISO 8601, or epoch milliseconds.');

export const problem = object({ title: string(), status: int(), code: string(), detail: string() });
export const count = object({ count: int() });

export const redriven = count.extend({
  skipped: object({ expired: int(), superseded: int(), secretErased: int(), queueRemoved: int() }).describe(
    'Those that stay dead.',
  ),
});

export const grant = object({
  name: string().optional(),
  scopes: array(z.enum(SCOPES)),
  tenant: string().optional(),
  queues: array(string()).optional(),
});

/** Only for the document: publishing is the hot path, and the engine checks each message itself. */
export const message = object({
  delay: duration,
  at: instant,
  ttl: duration,
  tenant: identifier,
  key: identifier,
  replace: boolean(),
  idempotencyKey: identifier,
  priority: int(),
  secret: strings,
  headers: strings,
  queue: string(),
})
  .partial()
  .extend({ topic: string(), data });

export const cloudEvent = z.looseObject({
  specversion: z.literal('1.0'),
  id: string(),
  source: string(),
  type: string(),
});
export const cloudEvents = array(cloudEvent).max(LIMITS.batch);

export const published = object({
  id: string(),
  duplicate: boolean(),
  cancelled: int().describe('Waiting deliveries that replace and cancelOn have ended.'),
  deliveries: array(object({ id: string(), queue: string() })),
});

export const publishRequest = z.union([message, array(message).max(LIMITS.batch)]);
export const groupRequest = object({
  messages: array(message).max(LIMITS.batch),
  whenEnded: message.pick({ topic: true, data: true, tenant: true, key: true }).partial({ data: true }),
});
export const publishedList = array(published);
export const publishResponse = z.union([published, array(published)]);

/** What a webhook's attempt records. */
const response = {
  status: int().optional().describe('The HTTP status, if a reply came.'),
  duration: milliseconds.optional(),
  reply: string().optional().describe("The start of the reply's body."),
};

const deliveryFields = {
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

export const pulled = object({
  ...deliveryFields,
  receipt: string(),
  attempt: int(),
  secret: strings.optional(),
  digest: string().optional(),
});

export const delivery = object({
  ...deliveryFields,
  json: string().describe('The text of data, for readers that would round its numbers.'),
  priority: int(),
  state,
  dueAt: time,
  expiresAt: time.optional(),
  endedAt: time.optional(),
  attempts: int(),
  secretState: z.enum(['present', 'erased']).optional(),
  progress: z.unknown().optional(),
  result: z.unknown().optional(),
  history: array(
    object({ at: time, outcome: string(), error: string().optional(), note: string().optional(), ...response }),
  ),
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
  outages: array(object({ queue: string(), since: int(), reason: string(), tenants: array(string()).optional() })),
});

export const backlog = object({ queue: string(), tenant: string().optional(), due: int() });
export const upcoming = object({ queue: string(), at: time, count: int() });
export const unrouted = object({ topic: string(), count: int() });
export const schedule = object({
  name: string(),
  cron: string(),
  timeZone: string(),
  topic: string(),
  nextAt: time,
  stored: z.literal(true).optional(),
  tenant: string().optional(),
});
export const storedSchedule = schedule
  .omit({ stored: true })
  .extend({ key: string().optional(), data, json: delivery.shape.json });

const tenantSettings = object({ weight: number(), rate: string(), concurrency: int(), paused: boolean() }).partial();
export const tenant = tenantSettings.extend({
  tenant: string(),
  queues: z.record(string(), tenantSettings).describe('Settings for single queues, which win.'),
});

export const inspection = object({
  plainSecrets: int(),
  oldestSnapshotAge: milliseconds.nullable(),
  undeclaredQueues: array(string()),
  unreadableQueues: array(string()),
});

export const endpoint = object({
  id: string(),
  queue: string().optional().describe('Given to callers with the scope read.'),
  url: string(),
  subscribe: array(string()),
  events: array(string()).optional().describe('The events of the catalogue that it gets.'),
  tenant: string().optional(),
  description: string().optional(),
  headerNames: array(string()),
  concurrency: int().optional(),
  rate: string().optional(),
  ttl: z.union([string(), milliseconds]).optional(),
  enabled: boolean(),
  disabledReason: string().optional(),
  failingSince: time.optional(),
});

export const portalSession = object({ url: string(), token: string(), expiresAt: time });
export const signingSecret = object({ signingSecret: string() });
export const createdEndpoint = endpoint.extend(signingSecret.shape);
export const catalogueEvent = object({ topic: string(), description: string().optional(), example: data.optional() });
export const sentTest = published.extend({ deliveries: array(object({ id: string(), queue: endpoint.shape.queue })) });
export const endpointAttempt = object({ at: time, succeeded: boolean(), error: string().optional(), ...response });

export const endpointDelivery = delivery
  .pick({ id: true, topic: true, data: true, json: true, state: true, publishedAt: true })
  .extend({ resentFrom: string().optional(), nextAttemptAt: time.optional(), attempts: array(endpointAttempt) });

export const endpointDeliveryPage = object({
  items: array(endpointDelivery),
  next,
  waiting: int().describe("All of the endpoint's waiting deliveries, counted up to 100,000."),
});

/** The answer that carries a list. */
export function items(one: z.ZodType): z.ZodObject {
  return object({ items: array(one) });
}

/** The answer that carries one page of a list. */
export function page(one: z.ZodType): z.ZodObject {
  return object({ items: array(one), next });
}
