import { prefixesOf } from '../policy/patterns.js';
import { anchor, type Queue } from './queue.js';

export interface Route {
  takers: Queue[];
  /** The ids of the queues whose `cancelOn` matches. */
  cancels: number[];
}

const MOST_REMEMBERED = 10_000;

/** Finds a message's queues at a cost that does not grow with the number of subscriptions. */
export class Router {
  readonly #filed = new Map<string, Set<Queue>>();
  /** Tenants that have had a queue of their own. Every other tenant is routed alike. */
  readonly #tenants = new Set<string>();
  readonly #remembered = new Map<string, Route>();

  replace(before: Queue | undefined, after: Queue): void {
    this.#remembered.clear();
    for (const key of before?.anchors ?? []) {
      const filed = this.#filed.get(key)!;
      if (filed.delete(before!) && filed.size === 0) this.#filed.delete(key);
    }
    for (const key of after.anchors) this.#filed.set(key, (this.#filed.get(key) ?? new Set()).add(after));
    if (after.rules.tenant) this.#tenants.add(after.rules.tenant);
  }

  route(topic: string, tenant: string): Route {
    const owner = this.#tenants.has(tenant) ? tenant : '';
    const name = owner === '' ? topic : anchor(owner, topic);
    let route = this.#remembered.get(name);
    if (!route) {
      if (this.#remembered.size >= MOST_REMEMBERED) this.#remembered.clear();
      route = this.#find(topic, owner);
      this.#remembered.set(name, route);
    }
    return route;
  }

  #find(topic: string, owner: string): Route {
    const keys = prefixesOf(topic).flatMap((prefix) => [anchor('', prefix), anchor(owner, prefix)]);
    const candidates = [...new Set(keys.flatMap((key) => [...(this.#filed.get(key) ?? [])]))].sort(
      (a, b) => a.id - b.id,
    );
    return {
      takers: candidates.filter((queue) => queue.accepts(topic)),
      cancels: candidates.filter((queue) => queue.isCancelledBy(topic)).map(({ id }) => id),
    };
  }
}
