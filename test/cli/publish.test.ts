import { expect, test, vi } from 'vitest';
import { items, open } from '../support/post.js';
import { onSqlite } from '../support/stores.js';
import { folderWith, run, start } from './command.js';

const queues = { all: { subscribe: 'order/*' } };
const numbered = (count: number) =>
  Array.from({ length: count }, (_, n) => `{"topic":"order/paid","data":["é",${n}]}\n`).join('');

onSqlite('publish', (store) => {
  test('one message, with its options and its exact data', async () => {
    const { post, database } = await open(store, { queues });
    const args = [
      'order/paid',
      '{"id": 9007199254740993}',
      '-k',
      'A1',
      '--delay',
      '1h',
      '-H',
      'a=b=c',
      '--priority',
      '-2',
    ];
    expect(
      await Promise.all(
        [args, ['ordre', '1'], ['order/paid', '{id:1}']].map((given) => run(['publish', ...given, '-d', database])),
      ),
    ).toMatchObject([
      { code: 0, stdout: expect.stringMatching(/^Published message \d to all/) },
      { code: 0, stderr: expect.stringContaining('No queue subscribes') },
      { code: 2, stderr: expect.stringContaining('not valid JSON') },
    ]);
    const [item] = await items(post);
    expect(item).toMatchObject({ json: args[1], key: 'A1', headers: { a: 'b=c' }, priority: -2 });
    expect(item.dueAt - item.publishedAt).toBe(3_600_000);
  });

  test('--at takes epoch milliseconds, and names Unix seconds', async () => {
    const { post, database } = await open(store, { queues });
    const at = (time) => run(['publish', 'order/paid', '1', '--at', time, '-d', database]);
    expect(await at('1893456000')).toMatchObject({ code: 2, stderr: expect.stringContaining('Unix seconds') });
    await at('1893456000000');
    expect(await items(post)).toMatchObject([{ dueAt: new Date('2030-01-01T00:00Z') }]);
  });

  test('lines as people save them, from standard input or a file, and again with no repeats', async () => {
    const { post, database } = await open(store, { queues });
    const input =
      '\ufeff{"data": 1.10, "topic": "order/paid"}\r\n\r\n  {"topic": "order/paid", "data": null, "tenant": "own"}';
    const cwd = folderWith({ 'data.jsonl': '{"topic": "x"}\n"two"\n' });
    const publish = (...args) => run(['publish', '--json', '-d', database, ...args], { cwd, input });
    const keyed = ['--tenant', 'north', '--idempotency-key', 'monday'];
    expect(JSON.parse((await publish(...keyed)).stdout)).toEqual({ published: 2, duplicates: 0, unrouted: 0 });
    expect(JSON.parse((await publish(...keyed)).stdout)).toEqual({ published: 0, duplicates: 2, unrouted: 0 });
    await publish('order/sent', '--file', 'data.jsonl');
    expect(await items(post)).toMatchObject([
      { json: '1.10', tenant: 'north' },
      { json: 'null', tenant: 'own' },
      { json: '{"topic": "x"}', topic: 'order/sent' },
      { json: '"two"' },
    ]);
  });

  test('whole numbers are keys and tenants, however large', async () => {
    const { post, database } = await open(store, { queues });
    const input = '{"topic":"order/paid","key": 9007199254740993 ,"tenant":7,"data":{"key":9007199254740993}}';
    await run(['publish', '-d', database], { input });
    expect(await items(post)).toMatchObject([
      { key: '9007199254740993', tenant: '7', json: '{"key":9007199254740993}' },
    ]);
  });

  test('a JSON list and CSV are named for what they are, unless --jsonl vouches for them', async () => {
    const { post, database } = await open(store, { queues });
    const files = {
      'list.json': '[{"id":1},{"id":2}]\n',
      'numbers.csv': '1\n2\n',
      'quoted.txt': '"email"\r\n"ann@example.com"\r\n',
      'table.txt': 'id;email\n1;ann@example.com\n',
    };
    const cwd = folderWith(files);
    const publish = (...args) => run(['publish', 'order/paid', '-d', database, '--file', ...args], { cwd });
    expect(await Promise.all(Object.keys(files).map((name) => publish(name)))).toMatchObject(
      ['JSON list', 'CSV', 'CSV', 'CSV'].map((words) => ({ code: 2, stderr: expect.stringContaining(words) })),
    );
    await publish('list.json', '--jsonl');
    expect(await items(post)).toMatchObject([{ data: [{ id: 1 }, { id: 2 }] }]);
  });

  test('a bad line is named, however late it comes, and nothing is published', async () => {
    const { post, database } = await open(store, { queues });
    const faults = {
      'not valid JSON': '{"topic":"order/paid","data":[1',
      'Did you mean "delay"': '{"topic":"order/paid","data":1,"dealy":1}',
      'Did you mean "all"': '{"topic":"order/paid","data":1,"queue":"al"}',
      'secrets: true': '{"topic":"order/paid","data":1,"secret":{"a":"b"}}',
      'a whole JSON value': '[',
      'not UTF-8': Buffer.from('"caf\xe9"', 'latin1'),
      'too long': 'x'.repeat(9_000_000),
    };
    for (const [words, line] of Object.entries(faults)) {
      const input = Buffer.concat([numbered(8000), line, '\n', numbered(1)].map((part) => Buffer.from(part)));
      const { code, stderr } = await run(['publish', '-d', database], { input });
      expect([code, stderr]).toEqual([2, expect.stringMatching(`line 8001: .*${words}.* Nothing was published`)]);
    }
    expect(await items(post)).toEqual([]);
  });

  test('an interrupted file says where to go on, and then each line has been published once', async () => {
    const { post, database } = await open(store, { queues });
    const cwd = folderWith({ 'all.jsonl': numbered(80_000) });
    const args = ['publish', '-f', 'all.jsonl', '-d', database];
    const { child, ended } = start(args, { cwd });
    await vi.waitFor(async () => expect(await items(post, { limit: 1 })).toHaveLength(1), {
      timeout: 40_000,
      interval: 5,
    });
    child.kill('SIGINT');
    const { code, stderr } = await ended;
    const next = Number(/--from-line (\d+)/.exec(stderr)[1]);
    expect([code, (await post.deliveries.count()).count]).toEqual([1, next - 1]);
    expect((await run([...args, '--from-line', String(next)], { cwd })).code).toBe(0);
    expect((await post.deliveries.count()).count).toBe(80_000);
    expect(await items(post, { messageId: String(next) })).toMatchObject([{ data: ['é', next - 1] }]);
  });
});
