import type { Clock } from './clock.js';
import type { Emitter } from './events.js';
import type { Log } from './log.js';
import type { Schemas } from './publishing/schemas.js';
import type { Catalog } from './queues/catalog.js';
import type { Vault } from './secrets.js';
import type { Store } from './store/store.js';
import type { Telemetry } from './telemetry.js';

/** What the parts of one open Postrider share. */
export interface Engine {
  readonly store: Store;
  readonly catalog: Catalog;
  readonly schemas: Schemas;
  readonly vault: Vault;
  readonly clock: Clock;
  readonly log: Log;
  readonly events: Emitter;
  readonly telemetry: Telemetry;
  readonly keep: number;
  readonly idempotencyWindow: number;
  /** Throws once `close` has finished with the workers. */
  assertOpen(): void;
}
