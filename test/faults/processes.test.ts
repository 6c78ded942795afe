import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from 'vitest';
import { items } from '../support/post.js';
import { eachStore } from '../support/stores.js';
import { jobs, latch, outcomes, range, reach, scenario, sorted, sql, until } from './scene.js';

describe.concurrent('processes', () => {
  eachStore('a killed worker', (store) => {
    scenario('has its deliveries run again within 20 s, in order and within their cap', async (scene) => {
      const database = await store.database();
      const queues = {
        jobs: { subscribe: 'job', retry: { attempts: 1 } },
        ordered: { subscribe: 'job', ordered: true },
        capped: { subscribe: 'job', concurrency: 2 },
      };
      const { post } = await scene.open(database, { queues });
      await post.publishMany(jobs(5, { key: 'k' }));
      const victim = scene.spawn({ database, queues }, async ({ open, tell, forever }) => {
        (await open()).work({ '*': ({ id }) => tell('started', id) ?? forever });
      });
      const started = await victim.hear('started', 5 + 1 + 2);
      victim.kill('SIGKILL');
      const since = scene.stopwatch();
      const got = { jobs: [], ordered: [], capped: [] };
      post.work({ '*': ({ queue, data }) => got[queue].push(data) });

      const delivered = await reach(post, 'delivered', 15);
      expect(since('Delivered again')).toBeLessThan(20);
      expect([sorted(got.jobs), got.ordered, sorted(got.capped)]).toEqual([range(5), range(5), range(5)]);
      for (const item of delivered) {
        expect(outcomes(item)).toEqual(started.includes(item.id) ? ['lost', 'delivered'] : ['delivered']);
        expect(item.attempts).toBe(1);
      }
    });
  });

  eachStore('a stale worker', (store) => {
    for (const ending of ['succeeds', 'fails']) {
      scenario(`changes nothing when it wakes and ${ending}`, async (scene) => {
        const database = await store.database();
        const queues = { jobs: { subscribe: 'job', retry: { attempts: 1 }, deadTopic: 'dead' } };
        const { post } = await scene.open(database, { queues });
        await post.publish('job', 1);
        const stale = scene.spawn({ database, queues, ending }, async ({ open, tell, ending }) => {
          const post = await open();
          for (const name of ['delivered', 'failed', 'dead']) post.on(name, () => tell('event', name));
          post.on('error', ({ code }) => tell('error', code));
          function jobs({ signal }) {
            signal.onabort = () => tell('aborted', signal.reason.code);
            // Here it is in no transaction of SQLite's, which would lock everybody out.
            process.kill(process.pid, 'SIGSTOP');
            setImmediate(() => post.close());
            if (ending === 'fails') throw new Error('too late');
          }
          post.work({ jobs }, { lease: '2s' });
        });
        await reach(post, 'running', 1);
        const [started, finish] = [latch(), latch()];
        post.work({ jobs: () => started.open() ?? finish });
        await started;

        stale.kill('SIGCONT');
        expect(await stale.exited).toBe(0);
        expect(['aborted', 'error', 'event'].map(stale.told)).toEqual([['LEASE_LOST'], ['LEASE_LOST'], []]);
        expect(await items(post)).toMatchObject([{ state: 'running', history: [{ outcome: 'lost' }] }]);
        finish.open();
        expect((await reach(post, 'delivered', 1)).map(outcomes)).toEqual([['lost', 'delivered']]);
        expect(await post.statistics.unrouted()).toEqual([]);
      });
    }

    scenario('cannot complete in its own transaction, even before it knows', async (scene) => {
      const database = await store.database();
      const { post } = await scene.open(database);
      const { tx, run } = await scene.connect(database);
      await post.publish('job', 1);
      const refusal = latch();
      post.work({
        async jobs({ complete }) {
          await sql(database, 'update $deliveries set claim_token = claim_token + 1');
          await run('begin');
          const error = await (async () => complete(tx))().catch((thrown) => thrown);
          await run('rollback');
          refusal.open(error);
        },
      });
      expect(await refusal).toMatchObject({ code: 'LEASE_LOST' });
    });
  });

  eachStore('a handler that outlasts five leases', (store) => {
    for (const during of ['work', 'stop']) {
      scenario(`runs once, and is recorded, during ${during}`, async (scene) => {
        const database = await store.database();
        const [first, rival] = [await scene.open(database), await scene.open(database)];
        const signals = [];
        const handlers = { jobs: ({ signal }) => signals.push(signal) && sleep(20_000) };
        await first.post.publish('job', 1);
        const worker = first.post.work(handlers, { lease: '4s' });
        await until(() => expect(signals).toHaveLength(1));
        rival.post.work(handlers);
        if (during === 'stop') await worker.stop();

        expect((await reach(rival.post, 'delivered', 1)).map(outcomes)).toEqual([['delivered']]);
        expect(signals.map(({ aborted }) => aborted)).toEqual([false]);
        expect([...first.errors, ...rival.errors]).toEqual([]);
      });
    }
  });

  eachStore('a message that kills its process', (store) => {
    const cases = [
      { name: 'dies alone', messages: 6, poison: [2], workers: 1 },
      { name: 'dies alone in a process with two workers', messages: 2, poison: [0], workers: 2 },
    ];
    for (const { name, messages, poison, workers } of cases) {
      scenario(name, async (scene) => {
        const database = await store.database();
        const queues = { a: { subscribe: 'a', retry: { attempts: 1 } }, b: { subscribe: 'b', retry: { attempts: 1 } } };
        const { post } = await scene.open(database, { queues });
        await post.publishMany(range(messages).map((data) => ({ topic: data % 2 ? 'b' : 'a', data })));
        const script = async ({ open, sleep, poison, workers }) => {
          const post = await open();
          async function handle({ data }) {
            await sleep(poison.includes(data) ? 300 : 500);
            if (poison.includes(data)) process.kill(process.pid, 'SIGKILL');
          }
          // It starts once the last process's leases have lapsed, so that everything is claimed together.
          await sleep(1000);
          for (const names of workers === 1 ? ['*'] : ['a', 'b']) post.work({ [names]: handle }, { lease: '1s' });
          while ((await post.queues.list()).some(({ counts }) => counts.waiting + counts.running)) await sleep(100);
          await post.close();
        };
        while ((await scene.spawn({ database, queues, poison, workers }, script).exited) === 'SIGKILL');

        const all = await items(post);
        expect(all.map(({ state }) => state)).toEqual(
          range(messages).map((n) => (poison.includes(n) ? 'dead' : 'delivered')),
        );
        expect(all[poison[0]]).toMatchObject({ attempts: 0 });
        expect(all[poison[0]].history.at(-1).error).toMatch(/running alone/);
        expect(all.filter(({ state }) => state === 'delivered').flatMap(outcomes)).toContain('lost');
      });
    }
  });
});
