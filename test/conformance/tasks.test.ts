import { expect, test } from 'vitest';
import { openAtRest } from '../support/post.js';
import { fail, holding, impatientClock, numbered, pause, queuesNamed, refused, seconds } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

eachStore('recurring tasks', (store) => {
  async function working(size = {}) {
    const opened = await openAtRest(store, { queues: queuesNamed(['a']), clock: impatientClock() });
    const a = holding();
    const times = [];
    const timed = (task) => (context) => {
      times.push(seconds(opened.clock));
      return task?.(context);
    };
    return { ...opened, worker: opened.post.work({ a }, size), a, times, timed };
  }

  test('runs after its initial delay and then at its interval, until it is unregistered', async () => {
    const { worker, clock, times, timed } = await working();
    worker.register('sweep', timed(), { initialDelay: '5s', interval: '10s' });
    await clock.advance('30s');
    await worker.unregister('sweep');
    await clock.advance('1m');
    worker.register('sweep', timed(), { interval: '1h' });
    await clock.advance('1m');
    expect(times).toEqual([5, 15, 25, 90]);
  });

  test('never overlaps itself, even past its time-out, and counts the interval from the end of a run', async () => {
    const { worker, clock, times, timed } = await working();
    const task = holding();
    worker.register('sweep', timed(task), { interval: '10s' });
    await clock.advance('10m');
    expect(task.started[0].signal.aborted).toBe(true);
    task.open();
    await pause();
    await clock.advance('15s');
    expect(times).toEqual([0, 610]);
  });

  test('a throw is logged, and it runs again', async () => {
    const { worker, clock, times, timed, logs } = await working();
    worker.register('sweep', timed(fail), { interval: '10s' });
    await clock.advance('1m');
    expect(times).toEqual([0, 10, 20, 30, 40, 50, 60]);
    expect(logs[0]).toMatchObject({ level: 'error', task: 'sweep', error: 'It broke' });
  });

  test.each(['unregister', 'stop'])('%s awaits the current run', async (call) => {
    const { worker } = await working();
    const task = holding();
    worker.register('sweep', task, { interval: 1 });
    await task.settlesAt(1);
    const ending = call === 'stop' ? worker.stop() : worker.unregister('sweep');
    expect(await Promise.race([ending, pause().then(() => 'waiting')])).toBe('waiting');
    task.open();
    await ending;
    expect(task.started.map(({ signal }) => signal.aborted)).toEqual([false]);
  });

  test('stop aborts a run that outlasts it', async () => {
    const { worker } = await working();
    const task = holding();
    worker.register('sweep', task, { interval: 1 });
    await task.settlesAt(1);
    await worker.stop({ timeout: 50 });
    expect(task.started[0].signal.reason.code).toBe('STOPPED');
  });

  test('requestBurst runs it again soon, and then the interval resumes', async () => {
    const { worker, clock, times, timed } = await working();
    const waits = [undefined, '2s'];
    const task = ({ requestBurst }) => waits.length > 0 && requestBurst(waits.shift());
    worker.register('sweep', timed(task), { interval: '1m' });
    await clock.advance('2m');
    expect(times).toEqual([0, 0, 2, 62]);
  });

  test.each([0, 2])('with a burst pool of %i that is full, it keeps its interval', async (burst) => {
    const { post, worker, clock, a, times, timed } = await working({ fair: 2, burst });
    await post.publishMany(numbered(10, 'a'));
    await a.settlesAt(1 + burst);
    const task = ({ requestBurst }) => requestBurst();
    worker.register('sweep', timed(task), { interval: '1m' });
    await clock.advance('2m');
    expect(times).toEqual([0, 60, 120]);
  });

  test('tasks and deliveries share the same slots', async () => {
    const { post, worker, a } = await working({ fair: 2, burst: 1 });
    for (const name of ['one', 'two', 'three', 'four']) worker.register(name, a, { interval: '1h' });
    await post.publishMany(numbered(5, 'a'));
    await a.settlesAt(3);
  });

  test('one that always asks for a burst starves nothing', async () => {
    const { post, worker, a } = await working({ fair: 1, burst: 1 });
    worker.register('sweep', ({ requestBurst }) => requestBurst(), { interval: '1h' });
    await pause();
    await post.publish('a', 1);
    await a.settlesAt(1);
  });

  test('bad registrations are refused', async () => {
    const { worker } = await working();
    const register = (name, options) => () => worker.register(name, () => {}, options);
    register('sweep', { interval: '1h' })();
    await refused(register('sweep', { interval: '1h' }), 'INVALID_OPTION', 'already registered');
    await refused(register('other', {}), 'INVALID_OPTION', 'interval');
    await refused(register('other', { intervall: '1h' }), 'INVALID_OPTION', 'Did you mean "interval"');
    await refused(register('other', { interval: 'daily' }), 'INVALID_DURATION', 'interval');
    await worker.unregister('other');
    await worker.stop();
    await refused(register('other', { interval: '1h' }), 'STOPPED');
  });
});
