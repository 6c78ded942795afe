import { PostriderError } from '../errors.js';
import type { Catalog } from '../queues/catalog.js';
import type { Route } from '../queues/router.js';
import type { NewDelivery, NewMessage, Publication, Wake } from '../store/records.js';
import { WakeList } from '../store/wakes.js';
import type { Draft } from './draft.js';

const NONE: number[] = [];

function routeOf(catalog: Catalog, { topic, tenant, queue: name }: Draft): Route {
  if (name === null) return catalog.router.route(topic, tenant);
  const queue = catalog.require(name);
  if (queue.serves(tenant)) return { takers: [queue], cancels: NONE };
  throw new PostriderError(
    'INVALID_OPTION',
    `Queue "${name}" takes only the messages of tenant "${queue.rules.tenant}".`,
  );
}

function toMessage(catalog: Catalog, draft: Draft): NewMessage {
  const { topic, tenant, key, secret, once, delay } = draft;
  const { takers, cancels } = routeOf(catalog, draft);
  if (secret !== null && !takers.some(({ rules }) => rules.secrets)) {
    throw new PostriderError(
      'NO_SECRET_QUEUE',
      `No queue with secrets: true takes "${topic}", so its secret would reach nobody. Set that on the queue that needs it.`,
    );
  }
  const life = draft.ttl === null ? null : delay + draft.ttl;
  const deliveries = takers.map(({ id, rules }): NewDelivery => {
    const wait = delay + rules.delay;
    return {
      queue: id,
      wait,
      life: rules.ttl === undefined ? life : Math.min(wait + rules.ttl, life ?? Number.POSITIVE_INFINITY),
      ordered: rules.ordered && key !== null,
      secret: rules.secrets ? secret : null,
    };
  });
  return {
    topic,
    tenant,
    key,
    headers: draft.headers,
    json: draft.json,
    size: draft.size,
    rank: 0 - draft.priority,
    at: draft.at,
    wait: delay,
    life,
    once: once && { scope: ['once', topic, tenant, once.key].join('\x1f'), window: once.window },
    replaces: draft.replace ? ['replace', topic, tenant, key].join('\x1f') : null,
    cancels: key === null ? NONE : cancels,
    deliveries,
  };
}

/** Routes drafts by the catalog as this process knows it. */
export function route(catalog: Catalog, drafts: Draft[]): Publication {
  return { version: catalog.version, messages: drafts.map((draft) => toMessage(catalog, draft)) };
}

/** What workers should hear once a publication is committed. */
export function wakeFor({ messages }: Publication): Wake {
  const wake = new WakeList();
  for (const { tenant, at, replaces, cancels, deliveries } of messages) {
    wake.cancelled ||= replaces !== null || cancels.length > 0;
    for (const { queue, wait, life, ordered } of deliveries) {
      if (at !== null || ordered) wake.poll(0);
      else if (wait > 0) wake.poll(wait);
      else wake.lane(queue, tenant);
      if (life !== null) wake.poll(life);
    }
  }
  return wake;
}
