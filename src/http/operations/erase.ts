import { z } from 'zod';
import { type EraseFilter, eraseFilter } from '../../admin/erase.js';
import { type Operation, operation } from '../operation.js';

/** It is closed to limited callers, since it also takes a tenant's limits and audit trail. */
export const erase: Operation = operation(
  {
    id: 'erase',
    route: 'POST /v1/erase',
    summary: 'Erase all that is stored about a tenant, a key, or a key within a tenant',
    scope: 'admin',
    body: eraseFilter,
    result: z.object({ messages: z.int(), running: z.int() }),
  },
  ({ post, body }) => post.erase(body as EraseFilter),
);
