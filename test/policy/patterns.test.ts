import fc from 'fast-check';
import { expect, inject, test } from 'vitest';
import { compile, expressionOf, prefixesOf } from '../../src/policy/patterns.js';
import { query } from '../support/postgres.js';

const server = inject('postgresUrl');

// Few words, so that patterns often match, and among them all that means something to a regular expression.
const word = fc
  .array(fc.oneof({ arbitrary: fc.constant('a'), weight: 6 }, fc.constantFrom(...'Ab.+?|^$\\()[]{}-#:é😀\u2028')), {
    minLength: 1,
    maxLength: 2,
  })
  .map((letters) => letters.join(''));
const levels = (level) => fc.array(level, { minLength: 1, maxLength: 3 }).map((all) => all.join('/'));
const fixed = levels(
  fc.oneof(
    word,
    fc.constant('*'),
    word.map((start) => `${start}*`),
  ),
);
const pattern = fc.oneof(
  fixed,
  fixed.map((start) => `${start}/>`),
  fixed,
  fc.constant('>'),
);
const subscription = fc
  .tuple(fc.array(pattern, { minLength: 1, maxLength: 3 }), fc.array(pattern, { maxLength: 1 }))
  .map(([included, excluded]) => [...excluded.map((one) => `!${one}`), ...included]);

/** A subscription and a topic, which is often one of its own patterns with the wildcards filled in. */
const example = fc.tuple(subscription, levels(word), word, fc.nat(5)).map(([patterns, any, filling, n]) => ({
  patterns,
  topic:
    patterns[n]
      ?.replace('!', '')
      .replaceAll('*', () => filling)
      .replace('>', () => any) ?? any,
}));

function fits([first, ...rest]: string[], [level, ...deeper]: string[]): boolean {
  if (first === undefined || level === undefined) return first === level;
  if (first === '>') return true;
  return (first.endsWith('*') ? level.startsWith(first.slice(0, -1)) : level === first) && fits(rest, deeper);
}

function naively({ patterns, topic }): boolean {
  const fitting = patterns.filter((one) => fits(one.replace('!', '').split('/'), topic.split('/')));
  return fitting.length > 0 && !fitting.some((one) => one.startsWith('!'));
}

test('a compiled subscription matches as a naive matcher does, and is filed under a prefix of what it matches', () => {
  const property = fc.property(example, ({ patterns, topic }) => {
    const matcher = compile(patterns);
    const matches = naively({ patterns, topic });
    expect(expressionOf(matcher).test(topic)).toBe(matches);
    if (matches) expect(prefixesOf(topic).filter((prefix) => matcher.prefixes.includes(prefix))).not.toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

test.skipIf(!server)("PostgreSQL's regular expressions agree", async () => {
  const examples = fc.sample(example, { seed: 2, numRuns: 2000 });
  const rows = await query(
    server,
    'SELECT topic ~ source AS matches FROM unnest($1::text[], $2::text[]) u(topic, source)',
    [examples.map(({ topic }) => topic), examples.map(({ patterns }) => compile(patterns).source)],
  );
  expect(examples.filter((one, n) => rows[n].matches !== naively(one))).toEqual([]);
  const matched = rows.filter(({ matches }) => matches).length;
  expect(Math.min(matched, rows.length - matched)).toBeGreaterThan(400);
});

test.each([
  '',
  '!',
  '!!a',
  '*.created',
  'a*b',
  '**',
  'a/>/b',
  'a>',
  '>a',
  '/a',
  'a/',
  'a//b',
  ' a',
  'a\n',
  'a'.repeat(251),
])('%j is refused', (bad) =>
  expect(() => compile(['ok', bad])).toThrow(expect.objectContaining({ code: 'INVALID_PATTERN' })),
);
