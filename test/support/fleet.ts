import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

/** The `settings` of a queue, which tell a fleet what to do with its deliveries. Their data must be a number. */
export interface Conduct {
  /** The mean length of an attempt, in milliseconds. */
  duration?: number;
  /** The fraction of attempts that fail. */
  failures?: number;
  /** The data of a delivery whose first attempt fails. */
  failOnce?: number;
}

/** One attempt that has ended, with times by `machineTime`. */
export interface Span {
  queue: string;
  data: number;
  tenant: string | undefined;
  key: string | undefined;
  failed: boolean;
  start: number;
  end: number;
}

/** Monotonic milliseconds on which all of a machine's processes agree. */
export const machineTime = (): number => Number(process.hrtime.bigint()) / 1e6;

/** Starts worker processes that serve every queue, and waits until each is working. They end with this process at the latest. */
export async function startFleet(database: string, size = 3) {
  const spans: Span[] = [];
  const script = new URL('fleet-worker.ts', import.meta.url);
  const children = Array.from({ length: size }, () => fork(script, [database], { execArgv: ['--import', 'tsx'] }));
  const exits = children.map((child) => once(child, 'exit'));
  const unlessOneExits = <T>(promise: Promise<T>): Promise<T> =>
    Promise.race([promise, Promise.race(exits).then(() => Promise.reject(new Error('A worker process has ended')))]);
  for (const child of children) child.on('message', (batch: Span[]) => spans.push(...batch));
  await unlessOneExits(Promise.all(children.map((child) => once(child, 'message'))));
  return {
    /** Waits for `count` successes among the attempts that `match`, and gives all of those in order of start. */
    async successes(count: number, match: (span: Span) => boolean): Promise<Span[]> {
      while (spans.filter((span) => !span.failed && match(span)).length < count) await unlessOneExits(sleep(50));
      return spans.filter(match).sort((a, b) => a.start - b.start);
    },
    async stop(): Promise<void> {
      for (const child of children) child.kill('SIGKILL');
      await Promise.all(exits);
    },
  };
}

/** The most that ran at one moment. */
export function mostAtOnce(spans: Span[]): number {
  const changes = spans.flatMap(({ start, end }) => [
    { at: start, by: 1 },
    { at: end, by: -1 },
  ]);
  let [running, most] = [0, 0];
  for (const { by } of changes.sort((a, b) => a.at - b.at)) {
    running += by;
    most = Math.max(most, running);
  }
  return most;
}

/** The spans of each key or tenant, in the order given. */
export function groupedBy(field: 'key' | 'tenant', spans: Span[]): Span[][] {
  const groups = new Map<string | undefined, Span[]>(spans.map((span) => [span[field], []]));
  for (const span of spans) groups.get(span[field])!.push(span);
  return [...groups.values()];
}
