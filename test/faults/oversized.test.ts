import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

// Each input is cheap to make, and would take several times the heap to write out.
const SCRIPT = `
import { JsonText, Postrider } from 'postrider';
const post = await Postrider.open({ database: ':memory:' });
const huge = 'x'.repeat(300e6);
const named = { ['n'.repeat(1e6)]: 1 };
const names = Array(300).fill(named);
const calls = {
  names: () => post.publish('a', names),
  nested: () => post.publishMany([{ topic: 'a', data: { toJSON: () => ({ names }) } }]),
  text: () => post.publish('a', new JsonText(huge)),
  topic: () => post.publish(huge, 1),
  settings: () => post.queues.define('q', { subscribe: 'a', settings: { names } }),
  pattern: () => post.queues.define('q', { subscribe: huge }),
  filter: () => post.deliveries.list({ key: huge }),
  cron: () => Postrider.open({ database: ':memory:', schedules: { s: { cron: huge, topic: 'a' } } }),
};
for (const name of ['headers', 'secret']) calls[name] = () => post.publish('a', 1, { [name]: { a: huge } });
for (const name of ['key', 'tenant', 'queue', 'at', 'delay']) calls[name] = () => post.publish('a', 1, { [name]: huge });
const codes = {};
for (const [name, call] of Object.entries(calls)) {
  codes[name] = await call().then(() => 'accepted', (error) => error.message.length < 500 && error.code);
}
console.log(JSON.stringify(codes));
await post.close();
`;

test('oversized input is refused under a small heap', async () => {
  const args = ['--max-old-space-size=96', '--input-type=module', '--eval', SCRIPT];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  const having = (code, names) => Object.fromEntries(names.split(' ').map((name) => [name, code]));
  expect(JSON.parse(stdout)).toEqual({
    ...having('TOO_LARGE', 'names nested text settings headers secret'),
    ...having('INVALID_OPTION', 'filter cron key tenant queue at'),
    topic: 'INVALID_TOPIC',
    pattern: 'INVALID_PATTERN',
    delay: 'INVALID_DURATION',
  });
});
