import { expect, test } from 'vitest';
import { kindOf } from '../../src/store/location.js';

test.each([
  ['host=db user=app password=hunter2', 'settings'],
  ['Server=db;Password=hunter2', 'settings'],
  ['DATABASE_URL=postgres://app:hunter2@db/shop', 'settings'],
  ['shop.db?mode=ro', 'settings'],
  ...['$\u007bDATABASE_URL}', '$DATABASE_URL', '%DATABASE_URL%', 'DATABASE_URL', '{{ .Values.db }}'].map((text) => [
    text,
    'variable',
  ]),
  ...['undefined', 'null', 'None', '/data/undefined.db', '[object Object]'].map((text) => [text, 'missing value']),
  ['shop.db\r', 'Windows line endings'],
  ['/data/shop.db\n', 'line break'],
  ['shop.db ', 'space'],
  ['"shop.db"', 'quote'],
  ['~/shop.db', 'shell'],
  [':memory', ':memory:'],
  ['sqlite:shop.db', 'scheme'],
  ['hunter2:x@db/shop', 'scheme'],
  ...['10.0.0.5:5432/shop', 'app@db/shop', 'localhost', 'postgres//db/shop'].map((text) => [text, 'address']),
  ['postgres:/app:hunter2@db/shop', 'no //'],
  ['postgres://app:2024#hunter2@db/shop', '%23'],
  ['postgres://app:2024/hunter2@db/shop', '%2F'],
])('%j is refused, and not quoted', (database, words) => {
  expect(() => kindOf(database)).toThrow(words);
  expect(() => kindOf(database)).not.toThrow('hunter2');
});

test('ordinary paths and URLs are taken', () => {
  const paths = ['shop', 'data/shop.db', 'my shop.db', './a=b.db', '/home/a@b/$x.db', 'C:\\data\\shop.db', '../é.db'];
  const urls = ['postgres://app:p%23@db:5432/shop', 'postgresql:///shop?host=/run', 'postgres://db:5432/shop?user=a@b'];
  expect(paths.map(kindOf)).toEqual(paths.map(() => 'file'));
  expect(urls.map(kindOf)).toEqual(urls.map(() => 'postgres'));
});
