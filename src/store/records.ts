/** What crosses the store's contract. Times are epoch milliseconds, waits are milliseconds, and no tenant is `''`. */

/*
 * An unfinished delivery's `stage`, which SQL spells as a number since partial indexes need literals:
 *   0  a timer: not due yet, or due and not yet promoted
 *   1  ready
 *   2  parked: due, but behind another delivery of its ordered key
 *   3  a suspect: due, but suspected of killing its worker, and so claimed only on its own
 */

/** Marks a message that was sent to one queue, which a replay must not give to another. */
export const DIRECT_HEADER = 'postrider-queue';

/** A claim stops once it holds this many bytes of payload. */
export const CLAIM_BYTES = 4_000_000;

export type EndState = 'delivered' | 'dead' | 'expired' | 'cancelled';

export type LaneRef = [queue: number, tenant: string];

export interface DeliveryRef {
  message: string;
  queue: number;
}

/** A delivery as held by a claim, whose token fences every write. Upkeep passes null for one that nobody holds. */
export interface Hold extends DeliveryRef {
  token: string | null;
}

export interface StoredQueue {
  id: number;
  name: string;
  /** The catalog's version when this queue last changed. */
  version: number;
  removed: boolean;
  paused: boolean;
  options: string;
  settings: string | null;
}

/** A queue to write, with the parts of its options that SQL reads. */
export interface QueueWrite extends Omit<StoredQueue, 'id' | 'version'> {
  anchors: string[];
  accepts: string;
  cancels: string | null;
  tenant: string | null;
  delay: number;
  ttl: number | null;
  ordered: boolean;
  /** A rate has changed, so the waits that the old one imposed no longer hold. */
  rerated: boolean;
  /** It has become ordered, so its ready deliveries have to be put in line. */
  reordered: boolean;
}

export interface CatalogChanges {
  version: number;
  queues: StoredQueue[];
}

export interface NewDelivery {
  queue: number;
  /** `wait` and `life` count from the message's `at`, or else from now. */
  wait: number;
  life: number | null;
  ordered: boolean;
  secret: string | null;
}

export interface NewMessage {
  topic: string;
  tenant: string;
  key: string | null;
  headers: string | null;
  json: string;
  size: number;
  /** The negated priority, so that an ascending index gives the order of delivery. */
  rank: number;
  at: number | null;
  wait: number;
  life: number | null;
  /** Stores the message only if this scope is free, and then holds the scope for `window`. */
  once: { scope: string; window: number } | null;
  /** The scope to lock while cancelling earlier deliveries of the same topic, tenant and key. */
  replaces: string | null;
  /** Queues whose earlier deliveries with this tenant and key are cancelled. */
  cancels: number[];
  deliveries: NewDelivery[];
}

export interface Publication {
  /** The catalog version that routed the messages. A store with a newer one writes nothing. */
  version: number;
  messages: NewMessage[];
}

/** Whether storing it takes locks that other publishers may hold. */
export function contends({ messages }: Publication): boolean {
  return messages.some(({ once, replaces, cancels }) => once || replaces || cancels.length > 0);
}

export interface Stored {
  ids: string[];
  /** Positions of the messages that were repeats; their ids are the first message's. */
  duplicates: number[];
}

/** A place in a lane's order. */
export type Position = [rank: number, due: number, message: string];

export interface Ask {
  queue: number;
  /** The queue's version as the worker knows it. Nothing is claimed from a queue that has changed since. */
  version: number;
  tenant: string;
  count: number;
  /** Where to resume, which spares a walk over dead index entries. */
  after: Position | null;
  /** Leaves out deliveries of this rank and before. */
  pastRank: number | null;
}

/** The new state of a limited queue's gate, written only if nobody else has passed it since `Gauge.version`. */
export interface GatePass {
  queue: number;
  version: number;
  nextAt: number;
  tenants: [tenant: string, nextAt: number][];
}

export interface ClaimRequest {
  asks: Ask[];
  lease: number;
  /** Claims suspects instead of ready deliveries. */
  suspects: boolean;
  /** Leaves what fell due later than this. */
  dueBy: number | null;
  gate: GatePass | null;
}

export interface Row extends Hold {
  tenant: string;
  key: string | null;
  topic: string;
  headers: string | null;
  json: string;
  secret: string | null;
  publishedAt: number;
  rank: number;
  due: number;
  expires: number | null;
  attempts: number;
  trail: string | null;
  /** It holds its ordered key. */
  head: boolean;
  suspect: boolean;
}

export interface Claimed {
  now: number;
  token: string;
  /** In the order of delivery within each lane. */
  rows: Row[];
  /** `partial` when the byte budget cut it short, and `refused` when a queue or its gate has changed. */
  result: 'whole' | 'partial' | 'refused';
}

export interface Gauge {
  now: number;
  version: number;
  /** The earliest time at which the rate allows a start. */
  nextAt: number;
  running: number;
  /** One for each ask; `available` stops at the ask's count. */
  lanes: { available: number; running: number; nextAt: number }[];
}

export interface Outcome extends Hold {
  state: EndState | 'waiting';
  /** For `waiting`: the wait from now, or null to go back at once and keep its place. */
  wait: number | null;
  suspect: boolean;
  attempts: number;
  trail: string | null;
}

export interface Settlement {
  /** First attempts that succeeded. Those that could not be written come back as `busy`. */
  clean: Row[];
  /** A note for each of `clean`, if any has one. */
  notes: (string | null)[] | null;
  outcomes: Outcome[];
  /** Dead letters, one for each outcome, published only where the outcome was applied as asked. */
  letters: Publication | null;
  /** Tokens of claims that hold nothing any more. */
  close: string[];
  /** Tokens of claims to close if this leaves them holding nothing. */
  vacate: string[];
}

/** Why an outcome was not applied as asked. `completed` means that the handler's own transaction ended it. */
export type Snag = 'busy' | 'lost' | 'cancelled' | 'completed';

export interface Settled {
  /** By position in `clean` followed by `outcomes`. */
  snags: [position: number, snag: Snag][];
  /** Lanes in which an ordered key moved on. */
  ready: LaneRef[];
}

export interface Renewal {
  renewed: string[];
  cancelled: DeliveryRef[];
}

/** Which queues to look at for ready lanes: at most `page` tenants of each, going down from its cursor. */
export interface Survey {
  queues: number[];
  cursors: Record<number, string>;
  page: number;
}

export interface Polled {
  now: number;
  version: number;
  /** Lanes that this poll made ready. */
  promoted: LaneRef[];
  /** Lanes found by the survey, with the due time of a delivery that waits in each. */
  surveyed: [queue: number, tenant: string, due: number][];
  suspects: LaneRef[];
  /** The wait until the next timer or deadline; zero when there is more to promote. */
  nextIn: number | null;
  /** A lease has lapsed or a deadline has passed. */
  overdue: boolean;
}

/** A hint that workers should look sooner than their next poll. Losing one costs only time. */
export interface Wake {
  lanes: LaneRef[];
  /** Asks for a poll after this wait. */
  pollIn: number | null;
  /** A running delivery may have been cancelled. */
  cancelled: boolean;
}
