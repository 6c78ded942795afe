import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, inject } from 'vitest';
import { items } from '../support/post.js';
import { query } from '../support/postgres.js';
import { jobs, latch, outcomes, range, reach, scenario, setDefault, sorted, until } from './scene.js';

describe.concurrent.skipIf(!inject('postgresUrl'))('a database that goes away', () => {
  scenario('crashes as outcomes are written: a process with no error listener writes them later', async (scene) => {
    const cluster = await scene.cluster();
    const { post } = await scene.open(cluster.url);
    await post.publishMany(jobs(4));
    const worker = scene.spawn({ database: cluster.url }, async ({ open, tell, cue }) => {
      const crashed = cue();
      (await open()).work({ jobs: ({ data }) => tell('started', data) ?? crashed });
    });
    await worker.hear('started', 4);
    await cluster.crash();
    worker.cue();
    await until(() =>
      expect(worker.told('log').map(({ message }) => message)).toContain('Outcomes could not be stored yet'),
    );
    await cluster.start();
    const since = scene.stopwatch();
    await post.publish('job', 4);

    expect((await reach(post, 'delivered', 5)).flatMap(outcomes)).toEqual(Array(5).fill('delivered'));
    expect(since('Delivery resumed')).toBeLessThan(10);
    expect(sorted(worker.told('started'))).toEqual(range(5));
  });

  scenario('stays away for longer than a lease: the worker says so, calmly, and resumes', async (scene) => {
    const cluster = await scene.cluster();
    const { post, logs } = await scene.open(cluster.url);
    await post.publishMany(jobs(2));
    const signals = [];
    const away = latch();
    const worker = post.work({
      async jobs({ data, signal }) {
        if (signals.push(signal) > 2) return;
        await away;
        if (data === 1) await new Promise((_, reject) => signal.addEventListener('abort', reject));
      },
    });
    await until(() => expect(signals).toHaveLength(2));
    await cluster.stop('fast');
    away.open();
    await expect(post.publish('job', 'refused')).rejects.toMatchObject({ code: 'DATABASE_UNAVAILABLE' });
    await until(() => expect(worker.health().problems.join()).toMatch(/No claim round.*No outcome/));
    expect(signals[1].reason).toMatchObject({ code: 'LEASE_LOST' });
    expect(logs.length).toBeLessThan(100);

    await cluster.start();
    const since = scene.stopwatch();
    const [finished, aborted] = await reach(post, 'delivered', 2);
    expect(since('Delivery resumed')).toBeLessThan(10);
    expect([finished.attempts, aborted.attempts, outcomes(aborted)]).toEqual([1, 1, ['lost', 'delivered']]);
    await until(() => expect(worker.health().problems).toEqual([]));
    expect(await items(post)).toHaveLength(2);
  });

  scenario('crashes again and again under load: every acknowledged message is delivered', async (scene) => {
    const cluster = await scene.cluster();
    // Postrider's promise must not rest on what the server does by default.
    await setDefault(cluster.url, 'synchronous_commit = off');
    const { post } = await scene.open(cluster.url);
    const [acknowledged, delivered] = [[], new Set()];
    post.work({ jobs: ({ data }) => delivered.add(data) }, { lease: '3s' });
    let crashing = true;
    const publishing = (async () => {
      for (let n = 0; crashing; n++, await sleep(5)) {
        await post.publish('job', n, { delay: 300 }).then(
          () => acknowledged.push(n),
          ({ code }) => expect(['OUTCOME_UNKNOWN', 'DATABASE_UNAVAILABLE']).toContain(code),
        );
      }
    })();
    for (const _ of range(3)) {
      const before = acknowledged.length;
      await until(() => expect(acknowledged.length).toBeGreaterThan(before + 50));
      await cluster.crash();
      await cluster.start();
    }
    crashing = false;
    await publishing;
    await until(() => expect(acknowledged.filter((n) => !delivered.has(n))).toEqual([]));
  });

  scenario('turns its open sessions read-only: they are dropped', async (scene) => {
    const cluster = await scene.cluster();
    const { post } = await scene.open(cluster.url);
    await Promise.all(range(6).map(() => post.queues.list()));
    await post.publish('job', 0);
    const [got, demoted] = [[], latch()];
    post.work({ jobs: ({ data }) => got.push(data) && demoted });
    await reach(post, 'running', 1);
    // A database's own setting binds only the sessions that start later, and the server's binds the open ones.
    await setDefault(cluster.url, 'default_transaction_read_only = off');
    await query(cluster.url, 'ALTER SYSTEM SET default_transaction_read_only = on');
    await query(cluster.url, 'SELECT pg_reload_conf(), pg_sleep(0.2)');
    demoted.open();

    await post.publish('job', 1);
    await post.queues.define('other', { subscribe: 'other' });
    expect((await reach(post, 'delivered', 2)).flatMap(outcomes)).toEqual(['delivered', 'delivered']);
    expect(got).toEqual([0, 1]);
    expect(cluster.log()).toMatch(/read-only transaction/);
  });

  scenario('is replaced by its standby, which is read-only at first', async (scene) => {
    const primary = await scene.cluster();
    const standby = await primary.startStandby();
    scene.defer(() => standby.destroy());
    const proxy = await scene.proxy(primary.url);
    const { post, errors } = await scene.open(proxy.url);
    await post.publishMany(jobs(3));
    const [got, failed] = [[], latch()];
    post.work({ jobs: ({ data }) => got.push(data) && failed });
    await until(() => expect(got).toHaveLength(3));
    proxy.retarget(standby.url);
    await primary.crash();
    failed.open();
    await until(() => expect(errors.map(({ message }) => message).join()).toMatch(/read-only|recovery/));
    await standby.promote();
    const since = scene.stopwatch();

    await post.publish('job', 3);
    await reach(post, 'delivered', 4);
    expect(since('Delivery resumed')).toBeLessThan(10);
    expect(sorted(got)).toEqual(range(4));
  });
});
