import { z } from 'zod';
import { duration, options } from '../../api/check.js';
import type { Statistics } from '../../index.js';
import { numeric, type Operation, operation } from '../operation.js';
import { backlog, inspection, items, schedule, unrouted, upcoming, worker } from '../shapes.js';

type List = Exclude<keyof Statistics, 'inspect'>;
type Lists = Record<List, (options: object) => Promise<object[]>>;

function list(name: List, summary: string, one: z.ZodType, shape: z.ZodRawShape = {}): Operation {
  return operation(
    {
      id: `list${name[0]!.toUpperCase()}${name.slice(1)}`,
      route: `GET /v1/statistics/${name}`,
      summary,
      scope: 'read',
      query: options(shape),
      result: items(one),
    },
    async ({ post, query }) => ({ items: await (post.statistics as Lists)[name](query) }),
  );
}

const span = numeric(duration).optional();

export const statistics: Operation[] = [
  list('workers', 'List live workers, as of their last reports', worker),
  list('backlogs', 'List the lanes with the most due deliveries', backlog, { limit: numeric(z.int()).optional() }),
  list('upcoming', 'Count what falls due in each step of the next span', upcoming, { step: span, span }),
  list('unrouted', 'Count messages that matched no queue, by topic', unrouted),
  list('schedules', 'List schedules with their next slots', schedule),
  operation(
    {
      id: 'inspect',
      route: 'GET /v1/statistics/inspection',
      summary: 'Look for unencrypted secrets and old snapshots',
      scope: 'read',
      result: inspection,
    },
    ({ post }) => post.statistics.inspect(),
  ),
];
