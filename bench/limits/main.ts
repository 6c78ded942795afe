import { parseArgs } from 'node:util';
import { Postrider } from '../../dist/index.js';
import { startFleet } from '../../test/support/fleet.js';
import { startStore } from '../runner/stores.js';
import { hotKey } from './hot-key.js';
import { pacing } from './pacing.js';

const CHECKS = { pacing, 'hot-key': hotKey };
const { values } = parseArgs({ options: { store: { type: 'string' }, check: { type: 'string' } } });

function chosen<Name extends string>(names: Name[], given: string | undefined): Name[] {
  if (given === undefined) return names;
  if (names.includes(given as Name)) return [given as Name];
  throw new Error(`Expected one of ${names.join(', ')}; got "${given}".`);
}

console.log('| Store | Figure | Measured | Target | |\n|---|---|---|---|---|');
for (const kind of chosen(['sqlite', 'postgres'], values.store)) {
  for (const name of chosen(Object.keys(CHECKS) as (keyof typeof CHECKS)[], values.check)) {
    const { database, destroy } = await startStore(kind);
    const post = await Postrider.open({ database });
    const fleet = await startFleet(database);
    try {
      for (const { name: figure, value, most = Infinity, least } of await CHECKS[name](post, fleet)) {
        const target = least !== undefined ? `≥ ${least}` : Number.isFinite(most) ? `≤ ${most}` : '';
        const met = value <= most && value >= (least ?? -Infinity);
        if (!met) process.exitCode = 1;
        console.log(`| ${kind} | ${figure} | ${Number(value.toFixed(2))} | ${target} | ${met ? '' : 'MISSED'} |`);
      }
    } finally {
      await fleet.stop();
      await post.close();
      await destroy();
    }
  }
}
