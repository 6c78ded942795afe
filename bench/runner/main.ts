import { parseArgs } from 'node:util';
import { cases, groups } from '../src/cases/index.js';
import { type ContenderName, contenders } from '../src/contenders/index.js';
import { build, describeEnvironment } from './environment.js';
import { measure } from './measure.js';
import { type Comparison, details, type Entry, figure, verdicts } from './report.js';

const USAGE = `Usage: npm run bench -- [case or group ...] [options]

  --runs N       measurements of each contender (default 3)
  --only A,B     only these of: ${Object.keys(contenders).join(', ')}
  --scale X      multiplies counts and durations (default 1)
  --sqlite       Postrider alone, on SQLite
  --profile      writes CPU profiles, and prints the costliest functions and statements
  --set JSON     overrides the rivals' settings, to look for better ones

The default group is main.
${Object.entries(groups)
  .map(([group, members]) => `\n${group}: ${Object.keys(members).join(', ')}`)
  .join('\n')}`;

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    runs: { type: 'string', default: '3' },
    only: { type: 'string' },
    scale: { type: 'string', default: '1' },
    sqlite: { type: 'boolean', default: false },
    profile: { type: 'boolean', default: false },
    set: { type: 'string', default: '{}' },
    help: { type: 'boolean', default: false },
  },
});
const [runs, scale, only] = [Number(flags.runs), Number(flags.scale), flags.only?.split(',')];
const caseNames = (positionals.length ? positionals : ['main']).flatMap((name) =>
  groups[name] ? Object.keys(groups[name]) : name,
);
const known = caseNames.every((name) => name in cases) && (only ?? []).every((name) => name in contenders);
if (flags.help || !known || !(runs >= 1 && scale > 0)) {
  console.error(USAGE);
  process.exit(flags.help ? 0 : 2);
}

function entriesOf(caseName: string): Entry[] {
  const { subject = 'postrider', rivals = [], baseline, postgres } = cases[caseName]!;
  if (flags.sqlite && postgres) return [];
  const postrider = flags.sqlite ? 'postrider-sqlite' : subject;
  const entry = (contender: ContenderName): Entry => ({
    label: contender,
    caseName,
    contender,
    results: [],
    failures: 0,
  });
  const own = [entry(postrider), ...(baseline ? [{ ...entry(postrider), label: 'baseline', caseName: baseline }] : [])];
  const wanted = (name: string) => !only || only.includes(name);
  return [
    ...(wanted('postrider') || wanted(postrider) ? own : []),
    ...(flags.sqlite ? [] : rivals.filter(wanted).map(entry)),
  ];
}

async function compare({ caseName, entries }: Comparison): Promise<void> {
  const options = { scale, overrides: JSON.parse(flags.set), profile: flags.profile };
  for (let round = 0; round < runs; round++) {
    // Alternating the order keeps a drift in the machine's speed from favouring anyone.
    for (const entry of round % 2 ? entries.toReversed() : entries) {
      try {
        const result = await measure(entry, options);
        entry.results.push(result);
        const figures = Object.entries(result.figures).map(([unit, value]) => `${figure(value)} ${unit}`);
        console.error(`${caseName}, ${entry.label}: ${figures.join('; ')}`);
      } catch (error) {
        entry.failures++;
        process.exitCode = 1;
        console.error(`${caseName}, ${entry.label}: ${error}`);
      }
    }
  }
}

build();
console.log(describeEnvironment(runs, scale));
const comparisons = caseNames
  .map((caseName) => ({ caseName, entries: entriesOf(caseName) }))
  .filter(({ entries }) => entries.length > 0);
for (const comparison of comparisons) {
  await compare(comparison);
  console.log(`\n${details(comparison)}`);
}
console.log(verdicts(comparisons));
