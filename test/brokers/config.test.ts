import { join } from 'node:path';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { z } from 'zod';
import { connectionOf } from '../../dist/cli/config/connection.js';
import { jsonSchema } from '../../dist/cli/config/schema.js';
import { serviceOf } from '../../dist/cli/config/service.js';
import { folderWith } from '../cli/command.js';

const load = (text: string) => serviceOf(connectionOf({ config: join(folderWith({ 'c.yaml': text }), 'c.yaml') }).file);

it('takes one URL or pattern as well as a list, and the JSON Schema agrees', async () => {
  const text = `
    sources:
      - nats: { url: ['nats://a.invalid', 'nats://b.invalid'], service: s, stream: S, subscribe: order/* }
      - amqp: { url: 'amqp://a.invalid', service: s, exchange: x, subscribe: [a, b] }
    queues:
      a: { subscribe: a, nats: { url: 'nats://a.invalid', service: s, batch: 10 } }
      b: { subscribe: b, amqp: { url: 'amqp://a.invalid', service: s, exchange: x } }`;
  const { sources, handlers } = await load(text);
  expect(sources).toHaveLength(2);
  expect(handlers).toMatchObject({ a: { size: 10 }, b: { size: 100 } });
  const schema = z.fromJSONSchema(jsonSchema());
  expect(schema.safeParse(parse(text)).error).toBeUndefined();
  expect(schema.safeParse(parse(text.replace('stream', 'steam'))).success).toBe(false);
});

it.each([
  ['sources:\n  - nats: { url: "nats://a.invalid", service: s, steam: S }', /:2:50: sources.0.nats.steam: .*"stream"/],
  ['sources:\n  - amqp: { url: "amqp://a.invalid" }', /:2:5: sources.0.amqp.service: Give this store a name/],
  ['sources:\n  - {}', /:2:5: sources.0: A source has one key: nats or amqp/],
  ['queues:\n  a: { subscribe: a, nats: { url: "u:hunter2@a", service: s } }', /:2:30: (?!.*hunter2).*Expected a URL/],
])('places a mistake: %j', async (text, message) => {
  await expect(load(text)).rejects.toThrow(message);
});
