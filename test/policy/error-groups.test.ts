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
  ['Trace abcdefab-93fd-4c0e-8a11-0b5e7c1a93fd at deadbeef', 'Trace # at #'],
  ["No such customer: 'cus_AiPqxRoJfhcPam'", "No such customer: '#'"],
  ['No document users/kQzXbnRtLwpAoHvYmcDe', 'No document users/#'],
  ['Denied (host Uu/ab+3kQ/x9TzLw7pAo/HvYmcDe0Zk=)', 'Denied (host #)'],
  ['connect ETIMEDOUT 2a00:1450:400c:c0b::ab:25 at 2030-01-02T03:04:05.678Z', 'connect ETIMEDOUT # at #'],
])('%s', (error, group) => {
  expect(errorGroup(error)).toBe(group);
  expect(errorGroup(group)).toBe(group);
});

test.each([
  'PrismaClientKnownRequestError: fk_OrderCustomerAddress, User_emailAddress_key',
  'XMLHttpRequestUpload.findUserByIdOrKey is not a function',
  'ERR_TLS_CERT_ALTNAME_INVALID in getAWSAccountID, with some_long_parameter_name= empty',
])('names in code tell causes apart: %s', (error) => {
  expect(errorGroup(error)).toBe(error);
});

test('a text is found in any JSON string that holds it', () => {
  const text = fc.string({ unit: 'binary', minLength: 1 });
  const holds = (before, part) => new RegExp(dataPattern(part), 's').test(JSON.stringify({ to: before + part }));
  fc.assert(fc.property(text, text, holds), { seed: 1 });
});
