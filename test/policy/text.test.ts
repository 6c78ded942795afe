import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describe, presentable } from '../../src/policy/text.js';

const runs = { seed: 1, numRuns: 1000 };
const awkward = fc.constantFrom('a', ' ', '\0', '\n', '\x1b', '😀', '\ud83d', '\ude00', ...'"\'`\\/&<%é');

test('any text becomes at most 300 well-formed characters with no NUL', () => {
  const property = fc.property(fc.string({ unit: awkward, maxLength: 600, size: 'max' }), (text) => {
    const clean = presentable(text);
    expect([clean.length <= 300, clean.isWellFormed(), clean.includes('\0')]).toEqual([true, true, false]);
    if (text.length <= 300 && text.isWellFormed()) expect(clean).toBe(text.replaceAll('\0', '\ufffd'));
  });
  fc.assert(property, runs);
});

test('no part of a secret survives, however it is quoted and wherever the cut falls', () => {
  const secrets = fc.string({ unit: awkward }).map((middle) => `ZZ${middle.toWellFormed()}ZZ`);
  const quotings = [String, JSON.stringify, encodeURIComponent, encodeURI, (sent) => describe({ sent })];
  const property = fc.property(secrets, fc.constantFrom(...quotings), fc.nat(310), (link, quote, before) => {
    expect(presentable(`${'.'.repeat(before)}${quote(link)} ${link}`, { start: 'ZZ.', link })).not.toContain('Z');
  });
  fc.assert(property, runs);
});

test('anything that can be thrown has words', () => {
  const property = fc.property(fc.anything({ withBigInt: true, withMap: true, withNullPrototype: true }), (thrown) => {
    expect(describe(thrown)).not.toBe('');
    expect(describe(Object.assign(new Error(), { message: thrown, cause: thrown }))).toBeTypeOf('string');
  });
  fc.assert(property, runs);
});

test('a failed connection is described by its reason, which Node.js wraps in errors with no words', () => {
  const refused = new AggregateError([new Error('connect ECONNREFUSED ::1:25')]);
  expect(describe(refused)).toContain('ECONNREFUSED');
  expect(describe(new TypeError('fetch failed', { cause: refused }))).toMatch(/fetch failed.*ECONNREFUSED/);
});
