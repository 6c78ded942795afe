import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Endpoints } from 'postrider/webhook';
import { beforeAll, expect, test } from 'vitest';
import { folderWith } from '../cli/command.js';
import { client, listen, TOKEN } from '../http/client.js';
import { compile, install, run } from '../support/packages.js';
import { open } from '../support/post.js';

let tools: string;
beforeAll(async () => {
  tools = await install('openapi');
}, 300_000);

async function serving() {
  const { post } = await open(undefined, { database: ':memory:' });
  return client(post, { endpoints: new Endpoints(post) });
}

test('the document is valid OpenAPI, and names each operation and body', async () => {
  const document = await (await serving()).document;
  const { createConfig, lintFromString } = await import('@redocly/openapi-core');
  const checks = [
    'struct',
    'no-unresolved-refs',
    'path-parameters-defined',
    'operation-operationId',
    'operation-operationId-unique',
  ];
  const config = await createConfig({ rules: Object.fromEntries(checks.map((check) => [check, 'error'])) });
  const faults = await lintFromString({ source: JSON.stringify(document), config });
  expect(faults.map(({ message, location }) => `${message} at ${location[0].pointer}`)).toEqual([]);
  expect(JSON.stringify(document.paths)).not.toMatch(/json":{"schema":{(?!"\$ref")/);
});

test('a client that is generated from it type-checks, and works', async () => {
  const { api, document } = await serving();
  const source = join(folderWith(), 'openapi.json');
  writeFileSync(source, JSON.stringify(await document));
  await run(tools, join(tools, 'node_modules/.bin/openapi-typescript'), source, '-o', 'api.d.ts');
  expect(await compile(tools)).toBe('');

  const { useApi } = await import('./client.js');
  expect(await useApi(`http://127.0.0.1:${await listen(api)}`, TOKEN)).toEqual({
    state: 'delivered',
    key: '7',
    tenant: 'north',
    refusal: 'INVALID_OPTION',
  });
});
