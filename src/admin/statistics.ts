import { z } from 'zod';
import { check, options, positiveDuration } from '../api/check.js';
import type { WorkerReport } from '../api/worker-report.js';
import { queuesMissingKeys } from '../delivering/keys.js';
import type { Engine } from '../engine.js';
import type { Duration } from '../policy/duration.js';
import type { Schedule } from '../publishing/schedule.js';
import type { Unrouted } from '../store/reports.js';
import type { AdminStore } from '../store/store.js';
import { capFor } from './counts.js';
import { undeclaredQueues } from './declarations.js';

/** A live worker, as of its last report, which is `age` milliseconds old. */
export interface WorkerStatus extends WorkerReport {
  age: number;
}

/** A schedule and its next slot. */
export interface ScheduleStatus {
  name: string;
  cron: string;
  timeZone: string;
  topic: string;
  nextAt: Date;
  /** It was defined with `post.schedules`, and not in `open`. */
  stored?: true;
  tenant?: string | undefined;
}

/** Things about the database that an operator should know. */
export interface Inspection {
  /** Secrets that are stored without encryption, counted up to 1,000. */
  plainSecrets: number;
  /** For how many milliseconds the oldest open transaction has held back PostgreSQL's vacuum. */
  oldestSnapshotAge: number | null;
  /** Queues that code once declared and that none declares any more. They go on collecting deliveries. */
  undeclaredQueues: string[];
  /** Queues whose settings or next deliveries are encrypted with a key that is not in `secretKeys`. */
  unreadableQueues: string[];
}

const MOST_COUNTED = 100_000;
/** Backlogs and timers are read from a quarter as many rows as plain counts are, since they cost more for each. */
const SAMPLED = 4;
const backlogOptions = options({ limit: z.int().min(1).max(1000).default(20) });
const upcomingOptions = options({ step: positiveDuration.prefault('1h'), span: positiveDuration.prefault('1d') });

/** Figures for operators. Each reads a bounded part of the store, so on a very large one counts are lower bounds. */
export class Statistics {
  readonly #engine: Engine;
  readonly #schedules: readonly Schedule[];

  /** @internal */
  constructor(engine: Engine, schedules: readonly Schedule[]) {
    this.#schedules = schedules;
    this.#engine = engine;
  }

  /** The workers, in any process, that have reported in the last 20 seconds. */
  async workers(): Promise<WorkerStatus[]> {
    return (await this.#admin.workers()).map(({ age, report }) => ({ ...JSON.parse(report), age }));
  }

  /** The lanes with the most due deliveries. */
  async backlogs(
    options: { limit?: number } = {},
  ): Promise<{ queue: string; tenant: string | undefined; due: number }[]> {
    const { limit } = check(backlogOptions, options, 'statistics.backlogs');
    const ids = await this.#queueIds();
    const lanes = await this.#admin.backlogs(ids, capFor(SAMPLED * ids.length), limit);
    return lanes.map(({ queue, tenant, due }) => ({ queue: this.#nameOf(queue), tenant: tenant || undefined, due }));
  }

  /** How many deliveries fall due in each `step` of the next `span`: by default each hour of a day. */
  async upcoming(
    options: { step?: Duration; span?: Duration } = {},
  ): Promise<{ queue: string; at: Date; count: number }[]> {
    const { step, span } = check(upcomingOptions, options, 'statistics.upcoming');
    const ids = await this.#queueIds();
    const spans = await this.#admin.upcoming(ids, capFor(SAMPLED * ids.length), step, span);
    return spans.map(({ queue, at, count }) => ({ queue: this.#nameOf(queue), at: new Date(at), count }));
  }

  /** The schedules that this instance was opened with, and then the 100 stored ones that are due first. */
  async schedules(): Promise<ScheduleStatus[]> {
    const now = this.#engine.clock.stored() ?? Date.now();
    this.#engine.assertOpen();
    const { rows } = await this.#engine.store.schedules.list({ order: 'next_at', limit: 100 });
    const stored = rows.map(({ name, cron, timeZone, topic, tenant, nextAt }): ScheduleStatus => {
      return { name, cron, timeZone, topic, nextAt: new Date(nextAt), stored: true, tenant: tenant || undefined };
    });
    const declared = this.#schedules.map(({ timetable: { name, cron, timeZone, message, after } }) => {
      return { name, cron, timeZone, topic: message.topic, nextAt: new Date(after(now)) };
    });
    return [...declared, ...stored];
  }

  /** Kept messages that matched no queue and no `cancelOn`, by topic, among the latest 100,000. */
  async unrouted(): Promise<Unrouted[]> {
    const { catalog } = this.#engine;
    const [topics] = await Promise.all([this.#admin.unrouted(MOST_COUNTED), catalog.refresh()]);
    return topics.filter(({ topic }) => catalog.router.route(topic, '').cancels.length === 0);
  }

  /** Looks for unencrypted secrets, missing keys, forgotten queues and old snapshots. */
  async inspect(): Promise<Inspection> {
    const engine = this.#engine;
    const [found] = await Promise.all([this.#admin.inspect(1000), engine.catalog.refresh()]);
    const unreadableQueues = await queuesMissingKeys(engine, engine.catalog.all());
    return { ...found, undeclaredQueues: await undeclaredQueues(engine), unreadableQueues };
  }

  get #admin(): AdminStore {
    this.#engine.assertOpen();
    return this.#engine.store.admin;
  }

  async #queueIds(): Promise<number[]> {
    this.#engine.assertOpen();
    await this.#engine.catalog.refresh();
    return this.#engine.catalog.all().map(({ id }) => id);
  }

  #nameOf(queue: number): string {
    return this.#engine.catalog.byId(queue)!.name;
  }
}
