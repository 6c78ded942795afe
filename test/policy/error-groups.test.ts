import fc from 'fast-check';
import { expect, test } from 'vitest';
import { errorGroup } from '../../dist/policy/error-groups.js';
import { dataPattern } from '../../dist/policy/search.js';

test.each([
  ['Order 1234 not found (request 0b5e7c1a-93fd-4c0e-8a11-abcdefabcdef)', 'Order # not found (request #)'],
  ['Answered 503: busy, request id qwertyuiop, req_AbCdEf', 'Answered 503: busy, request id #, #'],
  ['ann.lee@example.net: 550 5.1.1 No such user', '#: 550 5.1.1 No such user'],
  ['connect ECONNREFUSED 10.0.0.7:25 after 1.5 s', 'connect ECONNREFUSED # after # s'],
  ['Order 404 has 500 lines', 'Order # has # lines'],
])('%s', (error, group) => {
  expect(errorGroup(error)).toBe(group);
  expect(errorGroup(group)).toBe(group);
});

test('a text is found in any JSON string that holds it', () => {
  const text = fc.string({ unit: 'binary', minLength: 1 });
  const holds = (before, part) => new RegExp(dataPattern(part), 's').test(JSON.stringify({ to: before + part }));
  fc.assert(fc.property(text, text, holds), { seed: 1 });
});
