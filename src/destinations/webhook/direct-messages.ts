import { DIRECT_HEADER } from '../../policy/names.js';
import type { Catalogue } from './catalogue.js';
import type { StoredEndpoints } from './stored.js';

interface Addressed {
  queue: string;
  topic: string;
  headers: Readonly<Record<string, string>>;
}

/** A message that names an endpoint's queue passes no subscription, so its topic is checked when it is sent or shown. */
export class DirectMessages {
  readonly #stored: StoredEndpoints;
  readonly #catalogue: Catalogue;

  constructor(stored: StoredEndpoints, catalogue: Catalogue) {
    this.#stored = stored;
    this.#catalogue = catalogue;
  }

  /** Whether a direct message may have this topic. The queue's own topics count, as they may follow a newer catalogue. */
  allow({ queue, topic }: Omit<Addressed, 'headers'>): boolean {
    if (this.#catalogue.offers(topic)) return true;
    return [this.#stored.queues.get(queue)?.options.subscribe].flat().includes(topic);
  }

  /** Whether a delivery is of a direct message that its endpoint must not get. */
  bar(delivery: Addressed): boolean {
    return delivery.headers[DIRECT_HEADER] === delivery.queue && !this.allow(delivery);
  }
}
