import type { z } from 'zod';
import type * as shapes from '../http/shapes.js';

/** The API's answers, by the shapes that the server documents. */

export type Delivery = z.output<typeof shapes.delivery>;
export type DeadGroup = z.output<typeof shapes.deadGroup>;
export type Queue = z.output<typeof shapes.queueStatus>;
export type Worker = z.output<typeof shapes.worker>;
export type CatalogueEvent = z.output<typeof shapes.catalogueEvent>;
export type Endpoint = z.output<typeof shapes.endpoint>;
export type EndpointDelivery = z.output<typeof shapes.endpointDelivery>;
export type Timers = z.output<typeof shapes.upcoming>;

/** What each path gives. */
export interface Answers {
  token: z.output<typeof shapes.grant>;
  events: { items: CatalogueEvent[] };
  endpoints: { items: Endpoint[]; next: string | null };
  [secret: `endpoints/${string}/secret`]: z.output<typeof shapes.signingSecret>;
  [deliveries: `endpoints/${string}/deliveries`]: z.output<typeof shapes.endpointDeliveryPage>;
  queues: { items: Queue[] };
  deliveries: { items: Delivery[]; next: string | null };
  'deliveries/count': { count: number; capped: boolean };
  'dead-letters': { items: DeadGroup[]; capped: boolean };
  routing: z.output<typeof shapes.routing>;
  'statistics/workers': { items: Worker[] };
  'statistics/backlogs': { items: z.output<typeof shapes.backlog>[] };
  'statistics/upcoming': { items: Timers[] };
  'statistics/unrouted': { items: z.output<typeof shapes.unrouted>[] };
  'statistics/schedules': { items: z.output<typeof shapes.schedule>[] };
}
