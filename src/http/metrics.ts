import { hostname } from 'node:os';
import { Counter, Gauge, Registry } from 'prom-client';
import type { Postrider, QueueStatus, WorkerStatus } from '../index.js';

const MOST_LABELS = 100;
const OUTCOMES = ['delivered', 'failed', 'dead', 'expired'] as const;

/** Prometheus metrics. Gauges describe the whole database, and counters this process. */
export class Metrics {
  readonly #post: Postrider;
  readonly #labels = new Set<string>();
  readonly #outcomes = new Counter({
    name: 'postrider_outcomes_total',
    help: 'Outcomes that this process stored.',
    labelNames: ['queue', 'outcome'],
    registers: [],
  });
  readonly #listeners: (() => void)[];

  constructor(post: Postrider) {
    this.#post = post;
    this.#listeners = OUTCOMES.map((outcome) =>
      post.on(outcome, ({ queue }) => this.#outcomes.inc({ queue: this.#labelOf(queue), outcome })),
    );
  }

  async scrape(): Promise<Response> {
    const [queues, workers] = await Promise.all([this.#post.queues.list(), this.#post.statistics.workers()]);
    const registry = new Registry();
    registry.registerMetric(this.#outcomes);
    this.#describeQueues(registry, queues);
    describeWorkers(registry, workers);
    return new Response(await registry.metrics(), { headers: { 'content-type': registry.contentType } });
  }

  close(): void {
    for (const stop of this.#listeners) stop();
  }

  /** Queues named `family:member`, as endpoints are, share a label, and so do all after the first hundred. */
  #labelOf(queue: string): string {
    const label = queue.replace(/:.*/, ':*');
    if (this.#labels.size < MOST_LABELS) this.#labels.add(label);
    return this.#labels.has(label) ? label : '*';
  }

  #describeQueues(registry: Registry, queues: QueueStatus[]): void {
    const depth = gauge(registry, 'deliveries', 'Kept deliveries. Large counts are lower bounds.', 'queue', 'state');
    const age = gauge(
      registry,
      'oldest_due_age_seconds',
      'How long the oldest waiting delivery has been due.',
      'queue',
    );
    const paused = gauge(registry, 'paused', 'Queues that are paused.', 'queue');
    const open = gauge(registry, 'breaker_open', 'Queues that are held for an outage.', 'queue');
    // Of the queues that share a label, the oldest is set last.
    for (const status of queues.toSorted((a, b) => (a.oldestDueAge ?? 0) - (b.oldestDueAge ?? 0))) {
      const queue = this.#labelOf(status.name);
      for (const [state, count] of Object.entries(status.counts)) depth.inc({ queue, state }, count);
      for (const outcome of OUTCOMES) this.#outcomes.inc({ queue, outcome }, 0);
      age.set({ queue }, (status.oldestDueAge ?? 0) / 1000);
      paused.inc({ queue }, Number(status.paused));
      open.inc({ queue }, Number(status.breaker === 'open'));
    }
  }
}

function gauge(registry: Registry, name: string, help: string, ...labelNames: string[]): Gauge {
  return new Gauge({ name: `postrider_${name}`, help, labelNames, registers: [registry] });
}

function describeWorkers(registry: Registry, workers: WorkerStatus[]): void {
  const counter = (name: string, help: string): Counter =>
    new Counter({ name: `postrider_${name}`, help, registers: [registry] });
  const starts = counter('starts_total', "Attempts that this process's workers started.");
  const lateness = counter('lateness_seconds_total', 'The sum of how long after its due time each of those started.');
  const used = gauge(registry, 'pool_used', 'Slots in use, over all live workers.', 'pool');
  const size = gauge(registry, 'pool_size', 'Slots, over all live workers.', 'pool');
  gauge(registry, 'workers', 'Live workers.').set(workers.length);
  for (const worker of workers) {
    for (const pool of ['fair', 'burst'] as const) {
      used.inc({ pool }, worker[pool].used);
      size.inc({ pool }, worker[pool].size);
    }
    if (worker.pid !== process.pid || worker.host !== hostname()) continue;
    starts.inc(worker.starts);
    lateness.inc(worker.lateness / 1000);
  }
}
