import { parseArgs } from 'node:util';
import type { StoreKind } from './sites/site.js';

const STORES: StoreKind[] = ['sqlite', 'postgres'];

/** Reads `--store`, and a number for each name in `defaults`. On anything else it prints the usage and exits. */
export function readFlags<Name extends string>(usage: string, defaults: Record<Name, number>) {
  // Signals would otherwise end this process without the exit hooks that end its children.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
  try {
    const names = Object.keys(defaults) as Name[];
    const options = Object.fromEntries(['store', ...names].map((name) => [name, { type: 'string' } as const]));
    const { values } = parseArgs({ options });
    const stores = STORES.filter((store) => store === (values.store ?? store));
    if (stores.length === 0) throw new Error('--store must be sqlite or postgres.');
    const numbers = { ...defaults };
    for (const name of names) {
      numbers[name] = Number(values[name] ?? defaults[name]);
      if (!(Number.isFinite(numbers[name]) && numbers[name] > 0))
        throw new Error(`--${name} must be a number above 0.`);
    }
    return { stores, ...numbers };
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${usage}`);
    process.exit(2);
  }
}
