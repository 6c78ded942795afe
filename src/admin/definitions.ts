import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { check, reading, wait } from '../api/check.js';
import type { Engine } from '../engine.js';
import { PostriderError } from '../errors.js';
import { checkQueueName } from '../policy/names.js';
import { checkPatterns } from '../policy/patterns.js';
import { encode } from '../publishing/json.js';
import type { QueueChange } from '../queues/catalog.js';
import { refuseEndpointQueue } from '../queues/endpoints.js';
import { type QueueOptions, queueOptions, type StoredOptions } from '../queues/options.js';
import type { Queue } from '../queues/queue.js';

/** A queue as it is stored. */
export interface QueueDefinition {
  name: string;
  /** As they were given, less `settings`. */
  options: StoredOptions;
  settings: QueueOptions['settings'];
  paused: boolean;
}

const newPatterns = z.custom<string | string[]>().transform(reading((given) => checkPatterns([given].flat())));

/** Refusals that do not apply to a stored definition, which an earlier release may have accepted. */
const newQueueOptions = z
  .object({
    subscribe: newPatterns,
    cancelOn: newPatterns,
    delay: wait,
    ttl: wait,
    retry: z.object({ delay: wait, delays: z.array(wait) }).partial(),
  })
  .partial();

/** Checks a definition that is about to be stored. What it keeps of the definition `before` is not new input. */
export function checkQueue(name: string, options: QueueOptions, before: Partial<QueueOptions> = {}): void {
  const where = `Queue "${checkQueueName(name)}"`;
  // The size comes first, since the schema would copy settings of any size.
  if (options?.settings) encode(options.settings, 'settings');
  check(queueOptions, options, where);
  const changed = Object.entries(options).filter(
    ([option, value]) => !isDeepStrictEqual(value, before[option as keyof QueueOptions]),
  );
  check(newQueueOptions, Object.fromEntries(changed), where);
}

export function definitionOf({ vault }: Engine, { name, options, stored }: Queue): QueueDefinition {
  const settings =
    stored.settings === null ? undefined : vault.open<NonNullable<QueueOptions['settings']>>(stored.settings);
  if (stored.settings !== null && !settings) {
    throw new PostriderError(
      'INVALID_OPTION',
      `The settings of queue "${name}" are encrypted with a key that is not in secretKeys.`,
    );
  }
  return { name, options, settings, paused: stored.paused };
}

/** The names of the options that differ. */
function differences({ vault }: Engine, queue: Queue, options: QueueOptions): string[] {
  const { settings } = queue.stored;
  // Settings under an older key count as changed, so that defining a queue again completes a rotation.
  const before: Record<string, unknown> = {
    ...queue.options,
    settings: settings === null ? undefined : vault.isCurrent(settings) && vault.open(settings),
  };
  const after: Record<string, unknown> = JSON.parse(JSON.stringify(options));
  return Object.keys({ ...before, ...after }).filter((name) => !isDeepStrictEqual(before[name], after[name]));
}

/** Stores the definitions that `plan` gives and logs what changed. A pause stays as it is unless the plan says. */
export async function define(
  engine: Engine,
  plan: () => [name: string, options: QueueOptions, paused?: boolean][],
  { byEndpoints = false } = {},
): Promise<void> {
  const { catalog, vault, log } = engine;
  let changed: object[] = [];
  await catalog.change(() => {
    changed = [];
    return plan().flatMap(([name, written, pause]): QueueChange[] => {
      const given = written.tenant === undefined ? written : { ...written, tenant: String(written.tenant) };
      const known = catalog.live(name);
      const { settings, ...options } = given;
      if (!byEndpoints) refuseEndpointQueue(vault, name, known, settings);
      const paused = pause ?? known?.stored.paused ?? false;
      if (known) {
        const names = differences(engine, known, given);
        if (names.length === 0) return paused === known.stored.paused ? [] : [{ ...known.stored, paused }];
        const pick = (from: object): object =>
          Object.fromEntries(Object.entries(from).filter(([option]) => names.includes(option)));
        changed.push({ queue: name, changed: names, from: pick(known.options), to: pick(options) });
      }
      return [
        {
          name,
          removed: false,
          paused,
          options: JSON.stringify(options),
          settings: settings ? vault.seal(settings) : null,
        },
      ];
    });
  });
  for (const fields of changed) log.write('info', { ...fields }, "A queue's definition changed");
}

/** Removes a queue. It refuses while deliveries are unfinished, which `force` cancels. */
export async function remove(
  engine: Engine,
  name: string,
  { force, byEndpoints }: { force: boolean; byEndpoints: boolean },
): Promise<void> {
  const { catalog, store, vault } = engine;
  engine.assertOpen();
  await catalog.change(async () => {
    if (!byEndpoints) refuseEndpointQueue(vault, name, catalog.live(name));
    const { id, stored } = catalog.require(name);
    const [left] = force ? [] : await store.admin.tally([id], 1);
    if (left && left.waiting + left.running > 0) {
      throw new PostriderError(
        'QUEUE_NOT_EMPTY',
        `Queue "${name}" has unfinished deliveries. Let them finish, or pass { force: true } to cancel them.`,
      );
    }
    return [{ ...stored, removed: true, paused: false, settings: null }];
  });
  await store.cancel({ queue: catalog.byName(name)!.id });
}
