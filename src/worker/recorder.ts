import { Alarm, realClock } from '../clock.js';
import { proclaim, type Result, resultOf } from '../delivering/results.js';
import { settle } from '../delivering/settlement.js';
import { PostriderError } from '../errors.js';
import type { Verdict } from '../policy/outcomes.js';
import type { Snag } from '../store/records.js';
import { Contended } from '../store/store.js';
import type { Crew } from './crew.js';
import type { Handed } from './handed.js';
import type { Lease } from './leases.js';
import type { Taken } from './stock.js';

interface Entry extends Result {
  lease: Lease;
  /** Kept only if the handler took its signal, so that a delivery's data can be collected early. */
  watched: Handed | undefined;
  /** How often it has been put off. */
  tries: number;
  /** An earlier write of it may have committed, so finding it gone is no surprise while the lease holds. */
  uncertain: boolean;
}

const IN_FLIGHT = 2;
const BATCH = 2000;
/** While a worker is busy, outcomes that nothing waits for gather for this long, or until there are this many. */
const GATHER_FOR = 40;
const GATHER_UP_TO = 1000;

/** Stores a worker's outcomes in batches, and keeps trying until each is stored or no longer ours. */
export class Recorder {
  /** Outcomes stored, by kind. */
  readonly totals = { delivered: 0, failed: 0, dead: 0, expired: 0 };
  /** When a write last failed, if none has succeeded since. */
  failingSince: number | undefined;
  readonly #crew: Crew;
  #clean: Entry[] = [];
  #told: Entry[] = [];
  /** Dead letters can cancel and so wait for locks, and go apart so as to hold up nothing else. */
  #lettered: Entry[] = [];
  #deferred: Entry[] = [];
  #closable: string[] = [];
  readonly #retry = new Alarm(realClock, () => this.#resume());
  readonly #gathering = new Alarm(realClock, () => this.flush());
  #lastWrite = 0;
  #urgent = false;
  #flying = 0;
  #scheduled = false;
  #stopped = false;

  constructor(crew: Crew) {
    this.#crew = crew;
  }

  /** Whether it is writing, or about to. */
  get busy(): boolean {
    return this.#scheduled || this.#flying > 0 || this.#gathering.pending;
  }

  /** Whether some outcomes wait for a lock or for the database. */
  get owing(): boolean {
    return this.#deferred.length > 0;
  }

  add({ row, lease }: Taken, verdict: Verdict, handed?: Handed): void {
    const queue = this.#crew.engine.catalog.byId(row.queue)!;
    const leavings = handed?.leavings();
    const entry: Entry = {
      row,
      queue,
      decision: undefined,
      note: leavings?.note,
      letter: undefined,
      lease,
      watched: handed?.watched ? handed : undefined,
      tries: 0,
      uncertain: false,
    };
    const clean = verdict.kind === 'delivered' && row.trail === null && row.attempts === 0;
    if (!clean) Object.assign(entry, resultOf(queue, row, verdict, { now: this.#crew.now(), ...leavings }));
    this.#enqueue(entry);
  }

  /** The token goes with the next write. */
  close(token: string): void {
    this.#closable.push(token);
  }

  flush(): void {
    this.#gathering.clear();
    if (this.#stopped || (this.failingSince !== undefined && this.#retry.pending)) return;
    while (
      this.#flying < IN_FLIGHT &&
      this.#clean.length + this.#told.length + this.#lettered.length + this.#closable.length > 0
    ) {
      const lettered = this.#lettered.splice(0, BATCH / 10);
      const entries =
        lettered.length > 0 ? lettered : [...this.#clean.splice(0, BATCH), ...this.#told.splice(0, BATCH)];
      this.#lastWrite = performance.now();
      void this.#write(entries, this.#closable.splice(0));
    }
  }

  /** Gives up on what is still unwritten. Its leases will lapse, and it will be delivered again. */
  stop(): void {
    this.#stopped = true;
    this.#retry.clear();
    this.#gathering.clear();
  }

  #enqueue(entry: Entry): void {
    (entry.letter ? this.#lettered : entry.decision ? this.#told : this.#clean).push(entry);
    this.#urgent ||= entry.row.head || entry.row.suspect || entry.queue.rules.limits !== undefined;
    this.#schedule();
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      const { stock, runner, stopping } = this.#crew;
      const more = !stopping && stock.count + runner.running.size > 0;
      const gathers = more && !this.#urgent && this.#clean.length + this.#told.length < GATHER_UP_TO;
      const wait = gathers ? this.#lastWrite + GATHER_FOR - performance.now() : 0;
      if (wait > 0) this.#gathering.set(wait);
      else this.flush();
    });
  }

  #resume(): void {
    for (const entry of this.#deferred.splice(0)) this.#enqueue(entry);
    this.#schedule();
  }

  #defer(entry: Entry): void {
    this.#deferred.push(entry);
    this.#retry.set(Math.min(5 * 2 ** entry.tries++, 500));
  }

  async #write(entries: Entry[], close: string[]): Promise<void> {
    const { engine } = this.#crew;
    this.#flying++;
    try {
      const snags = await settle(engine, { results: entries, close, vacate: [] });
      this.failingSince = undefined;
      entries.forEach((entry, position) => {
        this.#conclude(entry, snags.size > 0 ? snags.get(position) : undefined);
      });
    } catch (error) {
      const uncertain = error instanceof PostriderError && error.code === 'OUTCOME_UNKNOWN';
      for (const entry of entries) this.#defer(Object.assign(entry, { uncertain: entry.uncertain || uncertain }));
      // Claims that stay unclosed lapse, and upkeep deletes them.
      if (!(error instanceof Contended) && entries.length > 0 && !this.#stopped) {
        this.failingSince ??= performance.now();
        engine.events.trouble('Outcomes could not be stored yet', error);
      }
    }
    this.#flying--;
    this.#urgent &&= this.#clean.length + this.#told.length > 0;
    if (this.#clean.length + this.#told.length + this.#lettered.length > 0) this.#schedule();
    this.#crew.stir();
  }

  #conclude(entry: Entry, snag: Snag | undefined): void {
    const { engine, leases, outlets } = this.#crew;
    const { row, lease, queue } = entry;
    if (snag === 'busy') {
      // Only an outcome that is spelt out can skip a locked row.
      entry.decision ??= resultOf(
        queue,
        row,
        { kind: 'delivered' },
        { now: this.#crew.now(), note: entry.note },
      ).decision;
      this.#defer(entry);
      return;
    }
    if (snag === 'lost' && !(entry.uncertain && leases.holds(lease, performance.now()))) {
      entry.watched?.abort(new PostriderError('LEASE_LOST', 'The lease was lost before the outcome was stored.'));
      leases.lose(lease);
    } else if (snag !== 'cancelled') {
      if (snag === 'completed') entry.decision = undefined;
      const outcome = entry.decision ? entry.decision.step?.outcome : 'delivered';
      if (outcome !== undefined && outcome in this.totals) this.totals[outcome as keyof Recorder['totals']]++;
      proclaim(engine, entry);
    }
    leases.settled(lease, row.json.length);
    if (queue.rules.limits) outlets.byId.get(row.queue)?.relieve(row.tenant);
  }
}
