import { isDeepStrictEqual } from 'node:util';
import { check } from '../api/check.js';
import type { Engine } from '../engine.js';
import { PostriderError } from '../errors.js';
import { checkQueueName } from '../policy/names.js';
import { encode } from '../publishing/json.js';
import type { QueueChange } from '../queues/catalog.js';
import { type QueueOptions, queueOptions } from '../queues/options.js';
import type { Queue } from '../queues/queue.js';

/** A queue as it is stored. */
export interface QueueDefinition {
  name: string;
  /** As they were given, less `settings`. */
  options: Omit<QueueOptions, 'settings'>;
  settings: QueueOptions['settings'];
  paused: boolean;
}

export function checkQueue(name: string, options: QueueOptions): void {
  check(queueOptions, options, `Queue "${checkQueueName(name)}"`);
  if (options.settings) encode(options.settings, 'settings');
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

/** Stores the definitions that `plan` gives and logs what changed. A pause is never lifted. */
export async function define(engine: Engine, plan: () => [name: string, options: QueueOptions][]): Promise<void> {
  const { catalog, vault, log } = engine;
  let changed: object[] = [];
  await catalog.change(() => {
    changed = [];
    return plan().flatMap(([name, given]): QueueChange[] => {
      const known = catalog.live(name);
      const { settings, ...options } = given;
      if (known) {
        const names = differences(engine, known, given);
        if (names.length === 0) return [];
        const pick = (from: object): object =>
          Object.fromEntries(Object.entries(from).filter(([option]) => names.includes(option)));
        changed.push({ queue: name, changed: names, from: pick(known.options), to: pick(options) });
      }
      const paused = known?.stored.paused ?? false;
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
