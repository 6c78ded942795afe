import fc from 'fast-check';

const tricky = fc.constantFrom(
  ...'. % # $ _ %2E %25 %5F é 📦 : " \\ a B'.split(' '),
  ' ',
  '\u00a0',
  '\u2028',
  '\ufeff',
);
const anyCharacter = fc
  .string({ unit: 'binary', minLength: 1, maxLength: 1 })
  .filter((one) => one > ' ' && one !== '\x7f');

/** Whatever may be a tenant or a key. */
export const names = fc.string({ unit: fc.oneof(tricky, anyCharacter), minLength: 1, maxLength: 8 });

export const topics = fc
  .array(names, { minLength: 1, maxLength: 4 })
  .map((levels) => levels.join('/'))
  .filter((topic) => !/^[/ !]|[/ ]$|\/\/|[*>]/.test(topic));

const obeyed = fc.constantFrom('Nats-Rollup', 'Nats-Msg-Id', 'Nats-Expected-Stream', 'CC', 'BCC', 'x-delay');
const text = fc.oneof(fc.string(), names, fc.constantFrom('', ' a ', 'a\r\nNats-Rollup: all', '\0', '\ud800', 'all'));

export const headers = fc
  .array(
    fc.tuple(fc.oneof(obeyed, fc.constantFrom('traceparent', 'X-Request-Id', '__proto__', 'constructor'), text), text),
    { maxLength: 4 },
  )
  .map((pairs) => Object.fromEntries(pairs));
