import { setTimeout as sleep } from 'node:timers/promises';
import type { Fault, FaultKind } from './evidence.js';
import type { Seat } from './fleet.js';
import type { Strike } from './plan.js';
import type { PostgresSite } from './sites/postgres.js';
import { SqliteSite } from './sites/sqlite.js';

/** Carries out a plan, and logs each fault as it really happened. */
export class Nemesis {
  readonly faults: Fault[] = [];

  constructor(
    private readonly site: SqliteSite | PostgresSite,
    private readonly seats: Seat[],
  ) {}

  /** Resolves when every fault is over. Those on one target wait for each other, and the rest overlap. */
  async run(strikes: Strike[]): Promise<void> {
    const start = Date.now();
    const targets = new Set(strikes.map(({ target }) => target));
    const harry = async (target: string) => {
      for (const strike of strikes.filter((one) => one.target === target)) {
        await sleep(Math.max(0, start + strike.at - Date.now()));
        const seat = this.seats.find(({ label }) => label === target);
        await (seat ? this.#strikeSeat(strike, seat) : this.#strikeDatabase(strike));
      }
    };
    await Promise.all(Array.from(targets, harry));
  }

  async #strikeSeat({ kind, lasts, request }: Strike, seat: Seat): Promise<void> {
    if (kind === 'kill') return this.#kill(kind, [seat], lasts);
    if (kind === 'pause') return this.#pause(seat, lasts);
    const proxy = (this.site as PostgresSite).proxies.get(seat.label)!;
    if (kind === 'swallow') return this.#log(kind, [seat], () => proxy.swallow());
    // It becomes a fault only if such a request comes.
    if (kind === 'lost reply') return void proxy.cutAfter(request!).then(() => this.#log(kind, [seat], () => {}));
    await this.#log(kind, [seat], async () => {
      proxy.refuse();
      proxy.cut();
      await sleep(lasts);
      await proxy.accept();
    });
  }

  async #strikeDatabase({ kind, lasts }: Strike): Promise<void> {
    const { site } = this;
    // SQLite lives in its processes, so it crashes when they all do.
    if (site instanceof SqliteSite) return this.#kill(kind, this.seats, lasts);
    const old = site.primary;
    if (kind === 'failover') {
      await site.addStandby();
      await this.#log(kind, [], () => site.failOver());
      return old.destroy();
    }
    await this.#log(kind, [], async () => {
      await old.crash();
      await sleep(lasts);
      await old.start();
    });
  }

  async #kill(kind: FaultKind, seats: Seat[], downFor: number): Promise<void> {
    const living = seats.filter((seat) => seat.occupied);
    if (living.length === 0) return;
    await this.#log(kind, living, () => Promise.all(living.map((seat) => seat.kill())));
    await sleep(downFor);
    for (const seat of living) seat.start();
  }

  async #pause(seat: Seat, lasts: number): Promise<void> {
    const { site } = this;
    if (!seat.occupied) return;
    await this.#log('pause', [seat], async (fault) => {
      const resume = seat.pause();
      // A process that is stopped with SQLite's write lock in hand stops all the others.
      fault.database = site instanceof SqliteSite;
      do {
        await sleep(10);
        if (!seat.occupied) break;
        fault.database &&= (site as SqliteSite).isLocked();
      } while (Date.now() < fault.from + lasts);
      resume();
    });
  }

  async #log(kind: FaultKind, seats: Seat[], act: (fault: Fault) => unknown): Promise<void> {
    const victims = seats.map(({ name }) => name);
    const fault = { kind, victims, database: seats.length === 0, from: Date.now(), until: Number.POSITIVE_INFINITY };
    this.faults.push(fault);
    await act(fault);
    fault.until = Date.now();
  }
}
