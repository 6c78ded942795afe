import { z } from 'zod';
import { check, options } from '../api/check.js';
import type { Postrider } from '../index.js';
import type { Scope } from './options.js';
import { parseKeepingData } from './parsing.js';

/** A request that has been let in. */
export interface Call {
  post: Postrider;
  request: Request;
  scopes: readonly Scope[];
  /** The path's one variable part, decoded. */
  name: string;
  /** The body. */
  text: string;
  /** Aborts when the API closes. */
  closing: AbortSignal;
}

/** What the router and the OpenAPI document know of an operation. */
interface Description<Query = z.ZodObject, Body = z.ZodType> {
  /** As `'GET /v1/queues/{name}'`. */
  route: `${'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'} /${string}`;
  summary: string;
  /** Without one, any known caller may use it. */
  scope?: Scope;
  query?: Query;
  body?: Body;
  /** Without one, the answer is 204. */
  result?: z.ZodType;
  /** Default 200. */
  status?: 201;
  /** It may wait for a long time. */
  waits?: true;
  /** Parts of its OpenAPI entry that the fields above cannot say. */
  openapi?: object;
}

/** One thing that the API does. */
export interface Operation extends Description {
  answer(call: Call): Promise<Response>;
}

/** An answer whose JSON is written already. */
export function jsonResponse(json: string, status = 200): Response {
  return new Response(json, { status, headers: { 'content-type': 'application/json', 'cache-control': 'no-store' } });
}

/** A parameter that is repeated is a list. */
function queryOf({ url }: Request): object {
  const { searchParams } = new URL(url);
  const lists = [...new Set(searchParams.keys())].map((name) => [name, searchParams.getAll(name)] as const);
  return Object.fromEntries(lists.map(([name, values]) => [name, values.length > 1 ? values : values[0]]));
}

/** Everything in a query is text, and this reads digits there as a number. */
export function numeric<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema>> {
  return z.preprocess((text) => (typeof text === 'string' && /^\d+$/.test(text) ? Number(text) : text), schema);
}

const NOTHING = options({});

/** An operation whose query and body are checked by its schemas. The body is passed on as it was given. */
export function operation<Query extends z.ZodObject = typeof NOTHING, Body extends z.ZodType = typeof NOTHING>(
  description: Description<Query, Body>,
  run: (call: Call & { query: z.output<Query>; body: z.input<Body> }) => unknown,
): Operation {
  return {
    ...description,
    async answer(call) {
      const query = check(description.query ?? NOTHING, queryOf(call.request), 'The query') as z.output<Query>;
      const body = (call.text === '' ? {} : parseKeepingData(call.text)) as z.input<Body>;
      check(description.body ?? NOTHING, body, 'The body');
      const result = await run({ ...call, query, body });
      if (result instanceof Response) return result;
      if (result === undefined) return new Response(null, { status: 204 });
      return jsonResponse(JSON.stringify(result), description.status);
    },
  };
}
