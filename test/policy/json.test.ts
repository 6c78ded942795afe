import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encode, JsonText } from '../../src/publishing/json.js';

const runs = { seed: 1, numRuns: 1000 };

test('bad JSON text is refused without being quoted', () => {
  expect(() => encode(new JsonText('{"password":hunter2}'), 'data')).toThrow(/^data is not valid JSON: (?!.*hunter2)/);
});

test('every JSON value is accepted, as a value and as text', () => {
  const property = fc.property(fc.json({ stringUnit: 'binary' }), (text) => {
    expect(encode(JSON.parse(text), 'data')).toBe(text);
    expect(encode(new JsonText(` ${text}`), 'data')).toBe(` ${text}`);
  });
  fc.assert(property, runs);
});

test('whatever is accepted comes back equal, apart from undefined properties and the sign of zero', () => {
  const kinds = { withBigInt: true, withMap: true, withSet: true, withBoxedValues: true, withTypedArray: true };
  const unsigned = (a, b) => (a === 0 && b === 0) || undefined;
  expect.addEqualityTesters([unsigned]);
  const property = fc.property(fc.anything({ ...kinds, withSparseArray: true, maxKeys: 2 }), (value) => {
    let text: string;
    try {
      text = encode(value, 'data');
    } catch (error) {
      return void expect(error.code).toBe('INVALID_DATA');
    }
    expect(JSON.parse(text)).toEqual(value);
  });
  fc.assert(property, runs);
});

test('a refusal names the path, wherever the value is buried', () => {
  const steps = fc.array(fc.oneof(fc.nat(3), fc.stringMatching(/^[a-z]{1,8}$/)), { maxLength: 8 });
  const property = fc.property(steps, fc.constantFrom(Number.NaN, 1n, new Map()), (path, bad) => {
    const bury = (inner, step) =>
      typeof step === 'number' ? [...Array(step).fill(0), inner] : { _: 0, [step]: inner };
    const text = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`)).join('');
    expect(() => encode(path.reduceRight(bury, bad), 'data')).toThrow(`data${text} is `);
  });
  fc.assert(property, runs);
});

test('an object that appears twice is no cycle', () => {
  const address = { city: 'Oslo' };
  expect(encode([address, address], 'data')).toBe('[{"city":"Oslo"},{"city":"Oslo"}]');
});
