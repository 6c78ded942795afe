import { z } from 'zod';
import { duration, options } from '../../api/check.js';
import type { QueueDefinition } from '../../index.js';
import { signingSecret } from './signature.js';
import { headers, url } from './target.js';

/** What can be changed about an endpoint. `null` takes a setting away. */
export interface EndpointChanges {
  /** It is not trusted: see the `allow` option of `Endpoints`. */
  url?: string | undefined;
  /** Topic patterns, as for any queue. */
  subscribe?: string | string[] | undefined;
  /** Extra request headers. They are never listed, and a change replaces them all. */
  headers?: Record<string, string> | null | undefined;
  /** Up to 1,000 characters, for your own pages. */
  description?: string | null | undefined;
  /** The most requests at once, across all processes. */
  concurrency?: number | null | undefined;
  /** The most requests in a period, as `'10/s'`. */
  rate?: string | null | undefined;
}

/** What `create` takes. An endpoint must say whose messages it gets, so that none gets everybody's by mistake. */
export type NewEndpoint = EndpointChanges & {
  url: string;
  subscribe: string | string[];
  /** By default a new one is made. */
  signingSecret?: string | undefined;
} & ({ tenant: string; allTenants?: undefined } | { allTenants: true; tenant?: undefined });

/** A registered URL. */
export interface Endpoint {
  id: string;
  /** Its queue's name, by which `post.deliveries` lists and redrives what it was sent. */
  queue: string;
  url: string;
  subscribe: string[];
  /** Undefined if it gets the messages of all tenants. */
  tenant: string | undefined;
  description: string | undefined;
  headerNames: string[];
  concurrency: number | undefined;
  rate: string | undefined;
  enabled: boolean;
  /** The receiver's answer, if that is what disabled it. */
  disabledReason: string | undefined;
}

/** What an endpoint keeps in its queue's `settings`. */
export type Settings = {
  url: string;
  headers?: Record<string, string> | undefined;
  description?: string | undefined;
  secret: string;
  /** Earlier secrets, each of which still signs until a time in epoch milliseconds. */
  retiring: { secret: string; until: number }[];
  disabledReason?: string | undefined;
  /** How often a 410 has disabled it. */
  timesGone?: number | undefined;
};

// Patterns, caps and the tenant are checked further when the queue is defined.
const changesShape = {
  url,
  subscribe: z.union([z.string(), z.array(z.string())], { error: 'Expected a pattern such as "order/*", or a list.' }),
  headers: headers.nullish(),
  description: z.string().max(1000).nullish(),
  concurrency: z.number().nullish(),
  rate: z.string().nullish(),
};

/** The schema of {@link EndpointChanges}. */
export const endpointChanges = options(changesShape).partial();

/** The schema of {@link NewEndpoint}. */
export const newEndpoint = options({
  ...changesShape,
  signingSecret: signingSecret.optional(),
  tenant: z.string().min(1).optional(),
  allTenants: z.literal(true).optional(),
}).refine(
  ({ tenant, allTenants }) => (tenant === undefined) !== (allTenants === undefined),
  'Give either "tenant", for that tenant\'s messages only, or "allTenants: true".',
);

/** The schema of `list`'s filter. An unset variable must not list everybody's endpoints. */
export const endpointFilter = options({ tenant: z.string() }).optional();

/** The schema of `rotateSecret`'s options. */
export const rotation = options({ overlap: duration.prefault('24h'), signingSecret: signingSecret.optional() });

/** The endpoint that a queue stands for, less its secrets. */
export function endpointOf({ name, options, paused, settings }: QueueDefinition, prefix: string): Endpoint {
  const { url, description, headers = {}, disabledReason } = settings as Settings;
  return {
    id: name.slice(prefix.length),
    queue: name,
    url,
    subscribe: [options.subscribe].flat(),
    tenant: options.tenant,
    description,
    headerNames: Object.keys(headers),
    concurrency: options.concurrency,
    rate: options.rate,
    enabled: !paused,
    disabledReason: paused ? disabledReason : undefined,
  };
}
