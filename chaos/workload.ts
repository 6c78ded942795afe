import type { Random } from './random.js';

export const RETRY_DELAY = 250;
export const REMINDER_DELAY = 1000;
export const DIGEST = { wait: 1000, size: 4 };
export const DEBOUNCE = { wait: 400, maxWait: 1500 };
/** Every secret starts with this, and nothing else holds it. */
export const CANARY = 'canary-secret-';

// With the default waits of 30 s and more, a run would end before its retries.
const retry = { attempts: 100, delay: RETRY_DELAY, maxDelay: '2s' };

export const queues = {
  mail: { subscribe: ['order/*', 'code/sent'], retry },
  ledger: { subscribe: 'order/paid', retry },
  reminders: { subscribe: 'cart/left', delay: REMINDER_DELAY, retry },
  steps: { subscribe: 'parcel/moved', ordered: true, retry },
  codes: { subscribe: 'code/sent', secrets: true, retry },
  digests: { subscribe: 'comment/added', digest: DIGEST, retry },
  index: { subscribe: 'page/edited', debounce: DEBOUNCE, retry },
  endings: { subscribe: 'batch/ended', retry },
};

export type QueueName = keyof typeof queues;

/** The queues that must get each topic, written out so that the checker does not rely on Postrider's routing. */
export const routes = {
  'order/placed': ['mail'],
  'order/paid': ['mail', 'ledger'],
  'cart/left': ['reminders'],
  'parcel/moved': ['steps'],
  'code/sent': ['mail', 'codes'],
  'comment/added': ['digests'],
  'page/edited': ['index'],
  'batch/ended': ['endings'],
} as const satisfies Record<string, QueueName[]>;

type Topic = keyof typeof routes;

const SHARES: Record<Topic, number> = {
  'order/placed': 60,
  'order/paid': 4,
  'cart/left': 10,
  'parcel/moved': 10,
  'code/sent': 4,
  'comment/added': 6,
  'page/edited': 6,
  'batch/ended': 0,
};
const TOPICS = Object.entries(SHARES).flatMap(([topic, share]) => Array<Topic>(share).fill(topic as Topic));

/** A message, with what its handlers are to do. It is also the payload. */
export interface Script {
  /** The publisher's own name for it. */
  ref: string;
  topic: Topic;
  tenant: string;
  key?: string;
  delay?: number;
  /** Milliseconds that each attempt takes. */
  takes?: number;
  /** How many attempts fail before one succeeds. */
  failures?: number;
  /** Its handlers give up, so that it dies. */
  hopeless?: boolean;
}

/** The script of a batch's `whenEnded`. */
export const announcementOf = (batch: string): Script => ({
  ref: `${batch}.end`,
  topic: 'batch/ended',
  tenant: 'shop-1',
});

export const isAnnouncement = ({ topic }: Script): boolean => topic === 'batch/ended';

export const secretOf = (ref: string): string => `${CANARY}${ref}.`;

export function compose(ref: string, random: Random): Script {
  const topic = random.pick(TOPICS);
  // A few large tenants, and a tail of new ones that a worker has to forget again.
  const tenant = random.percent(2) ? `guest-${ref}` : `shop-${random.between(1, random.between(1, 20))}`;
  const script: Script = { ref, topic, tenant };
  if (random.percent(3)) script.failures = random.between(1, 2);
  if (topic === 'parcel/moved' || topic === 'comment/added' || topic === 'page/edited') {
    // All publishers share these keys, and move on to new ones every few seconds.
    const key = `key-${Math.floor(Date.now() / 5000)}-${random.between(1, 15)}`;
    return { ...script, tenant: `shop-${random.between(1, 3)}`, key, takes: random.between(2, 10) };
  }
  if (random.percent(10)) script.delay = random.between(1, 4000);
  if (random.percent(1)) script.takes = random.between(100, 3000);
  if (topic === 'code/sent' && random.percent(10)) script.hopeless = true;
  return script;
}
