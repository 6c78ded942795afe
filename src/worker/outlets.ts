import type { BatchHandler, Handler } from '../api/delivery.js';
import { PostriderError, show } from '../errors.js';
import { checkQueueName } from '../policy/names.js';
import type { Queue } from '../queues/queue.js';
import type { LaneRef } from '../store/records.js';
import type { Crew } from './crew.js';
import type { Lane } from './lane.js';
import { Outlet } from './outlet.js';

export type HandlerMap = Map<string, Handler | BatchHandler>;

/** A Map, or an instance whose methods are on its prototype, would silently serve nothing. */
function hidesMembers(handlers: object): boolean {
  return Object.keys(handlers).length === 0 && ![Object.prototype, null].includes(Object.getPrototypeOf(handlers));
}

export function checkHandlers(handlers: unknown): HandlerMap {
  if (typeof handlers !== 'object' || handlers === null || Array.isArray(handlers) || hidesMembers(handlers)) {
    throw new PostriderError(
      'INVALID_OPTION',
      `Handlers must be a plain object of functions by queue name; got ${show(handlers)}.`,
    );
  }
  for (const [name, handler] of Object.entries(handlers)) {
    if (name !== '*') checkQueueName(name.replace(/\*$/, ''));
    if (typeof handler !== 'function' && typeof handler?.handle !== 'function') {
      throw new PostriderError('INVALID_OPTION', `The handler for "${name}" must be a function; got ${show(handler)}.`);
    }
  }
  return new Map(Object.entries(handlers));
}

/** The queues that a worker has handlers for, following the catalog as it changes. */
export class Outlets {
  readonly byId = new Map<number, Outlet>();
  readonly #crew: Crew;
  readonly #handlers: HandlerMap;
  /** Longest first, so that the most particular one wins. */
  readonly #prefixes: string[];
  #warned = false;

  constructor(crew: Crew, handlers: HandlerMap) {
    this.#crew = crew;
    this.#handlers = handlers;
    this.#prefixes = [...handlers.keys()].filter((name) => name.endsWith('*')).sort((a, b) => b.length - a.length);
  }

  get names(): string[] {
    return [...this.#handlers.keys()];
  }

  follow(): void {
    const { catalog } = this.#crew.engine;
    catalog.all().forEach(this.#adopt);
    catalog.watchers.add(this.#adopt);
  }

  /** Another service may yet define such a queue, so this is only a warning, given once. */
  warnOfUnknown(): void {
    if (this.#warned) return;
    this.#warned = true;
    const { catalog, log } = this.#crew.engine;
    for (const name of this.names.filter((name) => !name.endsWith('*') && !catalog.live(name))) {
      log.write(
        'warn',
        { queue: name, hint: catalog.unknown(name) },
        'A handler names a queue that does not exist yet',
      );
    }
  }

  wake(lanes: LaneRef[]): void {
    const now = this.#crew.now();
    for (const [queue, tenant] of lanes) {
      const outlet = this.byId.get(queue);
      if (outlet?.open) outlet.lane(tenant).wake(now, lanes.length > 32);
    }
  }

  /** While long attempts fill the burst pool: the lanes that are ready and not claiming, each with its count of wake-ups. */
  waitingLanes(): [lane: Lane, wakes: number][] {
    const { used, size } = this.#crew.pools;
    if (used.burst < size.burst || this.#crew.runner.olderThan(1000) === 0) return [];
    const lanes = [...this.byId.values()].flatMap((outlet) => [...outlet.lanes.values()]);
    return lanes.filter(({ ready, asked }) => ready && asked === 0).map((lane) => [lane, lane.wakes]);
  }

  async dismiss(): Promise<void> {
    const { catalog, events } = this.#crew.engine;
    catalog.watchers.delete(this.#adopt);
    for (const outlet of this.byId.values()) outlet.dismiss();
    for (const handler of new Set(this.#handlers.values())) {
      try {
        await handler.close?.();
      } catch (error) {
        events.trouble('A handler failed to close', error);
      }
    }
  }

  readonly #adopt = (queue: Queue): void => {
    const outlet = this.byId.get(queue.id);
    if (outlet) {
      outlet.redefine(queue);
      return;
    }
    const prefix = (): string => this.#prefixes.find((name) => queue.name.startsWith(name.slice(0, -1))) ?? '';
    const handler = this.#handlers.get(queue.name) ?? this.#handlers.get(prefix());
    if (handler) this.byId.set(queue.id, new Outlet(this.#crew, queue, handler));
  };
}
