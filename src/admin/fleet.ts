import type { ConsumerReport, WorkerReport } from '../api/worker-report.js';
import { serves } from '../policy/serving.js';
import type { AdminStore } from '../store/store.js';

/** A live worker, as of its last report, which is `age` milliseconds old. */
export interface WorkerStatus extends WorkerReport {
  age: number;
}

/** Trouble with a queue's destination that no success has ended yet. */
export interface QueueOutage {
  since: Date;
  /** The latest error. */
  reason: string;
}

/** The workers, and the processes that consumers pull through, that have reported lately. */
export class Fleet {
  readonly workers: WorkerStatus[] = [];
  readonly #consumers: ConsumerReport[] = [];
  readonly #outages = new Map<string, WorkerReport['outages']>();

  static async read(admin: AdminStore): Promise<Fleet> {
    const fleet = new Fleet();
    for (const { age, report } of await admin.workers()) {
      const parsed: WorkerReport | ConsumerReport = JSON.parse(report);
      if ('pulled' in parsed) fleet.#consumers.push(parsed);
      else fleet.workers.push({ ...parsed, age });
    }
    for (const outage of fleet.workers.flatMap(({ outages }) => outages ?? []).sort((a, b) => a.since - b.since))
      fleet.#outages.set(outage.queue, [...(fleet.#outages.get(outage.queue) ?? []), outage]);
    return fleet;
  }

  workersOf(queue: string): number {
    return this.workers.filter((worker) => serves(worker, queue)).length;
  }

  isPulled(queue: string): boolean {
    return this.#consumers.some(({ pulled }) => pulled.includes(queue));
  }

  /** With a tenant, only an outage that holds its lane counts. The worker that met it first gives its start. */
  outageOf(queue: string, tenant?: string): QueueOutage | undefined {
    const first = this.#outages
      .get(queue)
      ?.find(({ tenants }) => tenant === undefined || (tenants?.includes(tenant) ?? true));
    return first && { since: new Date(first.since), reason: first.reason };
  }
}
