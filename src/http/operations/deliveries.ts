import { z } from 'zod';
import { filterFields } from '../../admin/filter.js';
import { duration, identifier, options } from '../../api/check.js';
import { show } from '../../errors.js';
import type { DeliveryFilter } from '../../index.js';
import { addCounts } from '../counts.js';
import { groupDeadLetters } from '../dead-letters.js';
import { LIMITS } from '../limits.js';
import { confinable, jsonResponse, numeric, type Operation } from '../operation.js';
import { Problem } from '../problems.js';
import { count, deadGroup, delivery, instant, items, page, redriven } from '../shapes.js';
import { fitted, itemJson, pageJson } from '../writing.js';

const text = z.string().optional();
const names = { id: text, messageId: text, queue: text, topic: text, tenant: text, key: text };
const { state } = filterFields;
const times = { since: numeric(instant).optional(), until: numeric(instant).optional() };
const inQuery = { ...names, ...times, state };

const selection = {
  ...names,
  tenant: identifier.optional(),
  key: identifier.optional(),
  state,
  since: instant.optional(),
  until: instant.optional(),
  ids: z.array(z.string()).max(LIMITS.ids).optional().describe('Any of these deliveries.'),
};

const AT_ONCE = 8;

/** Makes a change to each of `ids`, or else to all that the filter matches, and adds up the counts. */
async function change<Counts extends object>(
  { ids, ...filter }: DeliveryFilter & { ids?: string[] },
  apply: (filter: DeliveryFilter) => Promise<Counts>,
): Promise<Counts> {
  if (!ids) return apply(filter);
  if (ids.length === 0 || filter.id !== undefined)
    throw new Problem('INVALID_FILTER', 'Give either id, or one or more ids.');
  const results: Counts[] = [];
  for (let at = 0; at < ids.length; at += AT_ONCE) {
    results.push(...(await Promise.all(ids.slice(at, at + AT_ONCE).map((id) => apply({ ...filter, id })))));
  }
  return addCounts(results);
}

function bulk(verb: 'cancel' | 'redrive' | 'discard', summary: string, result: z.ZodType): Operation {
  return confinable(
    {
      id: `${verb}Deliveries`,
      route: `POST /v1/deliveries/${verb}`,
      summary,
      scope: 'admin',
      body: options(selection),
      result,
    },
    ({ post, body }) => change<object>(body, (filter) => post.deliveries[verb](filter)),
  );
}

export const deliveries: Operation[] = [
  confinable(
    {
      id: 'listDeliveries',
      route: 'GET /v1/deliveries',
      summary: 'List deliveries, each with its history',
      scope: 'read',
      readsPages: true,
      query: options({
        ...inQuery,
        limit: numeric(z.int().min(1).max(LIMITS.page)).optional(),
        after: text,
        order: z.enum(['oldest', 'newest']).optional(),
      }),
      result: page(delivery),
    },
    async ({ post, query }) => jsonResponse(pageJson(fitted(await post.deliveries.list(query)))),
  ),
  confinable(
    {
      id: 'countDeliveries',
      route: 'GET /v1/deliveries/count',
      summary: 'Count deliveries, up to 100,000',
      scope: 'read',
      query: options(inQuery),
      result: count.extend({ capped: z.boolean() }),
    },
    ({ post, query }) => post.deliveries.count(query),
  ),
  confinable(
    { id: 'getDelivery', route: 'GET /v1/deliveries/{id}', summary: 'Get a delivery', scope: 'read', result: delivery },
    async ({ post, name: id }) => {
      const [found] = (await post.deliveries.list({ id })).items;
      if (!found) throw new Problem('NOT_FOUND', `There is no delivery ${show(id)}, or it is no longer kept.`);
      return jsonResponse(itemJson(found));
    },
  ),
  confinable(
    {
      id: 'groupDeadLetters',
      route: 'GET /v1/dead-letters',
      summary: 'Group the newest 5,000 dead deliveries by queue and error',
      scope: 'read',
      readsPages: true,
      query: options({ ...names, ...times }),
      result: items(deadGroup).extend({ capped: z.boolean() }),
    },
    ({ post, query }) => groupDeadLetters(post, query),
  ),
  bulk('cancel', 'Cancel unfinished deliveries', z.object({ cancelled: z.int(), running: z.int() })),
  bulk('redrive', 'Make dead deliveries due again', redriven),
  bulk('discard', 'Delete dead deliveries', count),
  confinable(
    {
      id: 'rescheduleDeliveries',
      route: 'POST /v1/deliveries/reschedule',
      summary: 'Give waiting deliveries a new due time, by delay or at',
      scope: 'admin',
      body: options({ ...selection, delay: duration.optional(), at: instant.optional() }),
      result: count,
    },
    ({ post, body: { delay, at, ...selected } }) =>
      change(selected, (filter) => post.deliveries.reschedule(filter, { delay: delay!, at })),
  ),
];
