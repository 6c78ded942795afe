import { readFileSync } from 'node:fs';
import { Test, type TestingModule } from '@nestjs/testing';
import { Postrider, PostriderError } from 'postrider';
import { published, TestClock } from 'postrider/testing';
import { OrdersService } from './orders.service';

const queues = { survey: { subscribe: 'order/paid', delay: '3h', retry: { attempts: 1 } } } as const;
const logger = { info() {}, warn() {}, error() {} };
let schemas = 0;

describe.each([
  ['SQLite', 'real', ':memory:'],
  ['SQLite', 'fake', 'shop.db'],
  ['PostgreSQL', 'fake', readFileSync('postgres-url', 'utf8')],
])('on %s, with %s timers', (_, timers, database) => {
  let module: TestingModule;
  let orders: OrdersService;
  let clock: TestClock;

  beforeEach(async () => {
    if (timers === 'fake') jest.useFakeTimers();
    clock = new TestClock(new Date());
    const useFactory = () => Postrider.open({ database, schema: `test${++schemas}`, queues, clock, logger });
    const providers = [OrdersService, { provide: Postrider, useFactory }];
    module = await Test.createTestingModule({ providers }).compile();
    orders = module.get(OrdersService);
    await orders.pay('ann@example.com');
  });

  afterEach(async () => {
    await module.close();
    jest.useRealTimers();
  });

  it('publishes, and refuses with errors of its own class', async () => {
    await Promise.all([orders.pay('bob@example.com'), orders.pay('cy@example.com')]);
    expect(await published(orders.post)).toHaveLength(3);
    await expect(orders.post.publish('', 1)).rejects.toBeInstanceOf(PostriderError);
  });

  it("takes values that come from outside Jest's realm", async () => {
    const { data, at, headers } = structuredClone({ data: { on: new Date() }, at: new Date(), headers: { a: 'b' } });
    await orders.post.publish('order/paid', data, { at, headers });
    const invalid = structuredClone({ on: new Date(Number.NaN) });
    await expect(orders.post.publish('order/paid', invalid)).rejects.toThrow(/invalid Date/);
  });
});
