import { Scheduler } from '../../src/scheduling/scheduler.js';

export const HANG = Number.POSITIVE_INFINITY;
const TIMEOUT = 300_000;
const TICK = 50;

/** One tenant's traffic in one queue. Times are in milliseconds. */
export interface Load {
  queue?: string;
  tenant: string;
  weight?: number;
  /** Of each attempt, by its number. */
  duration: number | ((n: number) => number);
  from?: number;
  /** Messages that arrive together at `from`. */
  backlog?: number;
  /** One more arrives this often. */
  every?: number;
}

export const crowd = (count: number, load: Omit<Load, 'tenant'>, name = 't'): Load[] =>
  Array.from({ length: count }, (_, n) => ({ ...load, tenant: `${name}${n}` }));

/** Runs loads through the real scheduler, with claims that take no time, and gives what each lane got. */
export function simulate(loads: Load[], length: number, size = { fair: 16, burst: 48 }) {
  const scheduler = new Scheduler(size);
  const queues = new Map();
  /** Sorted, with the soonest last. */
  const events = [];
  let [now, running, most, idleWhileWaiting] = [0, 0, 0, 0];

  function at(time, act) {
    if (time > length) return;
    let [low, high] = [0, events.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (events[middle].time > time) low = middle + 1;
      else high = middle;
    }
    events.splice(low, 0, { time, act });
  }

  const lanes = loads.map((load) => {
    const name = load.queue ?? 'q';
    if (!queues.has(name)) queues.set(name, scheduler.addQueue(name));
    const lane = { ...load, arrivals: [], backlog: 0, waits: [], slotTime: 0, share: undefined };
    lane.share = scheduler.addLane(queues.get(name), load.tenant, lane);
    scheduler.setWeight(lane.share, load.weight ?? 1);
    const arrive = () => {
      lane.arrivals.push(now);
      update(lane);
      at(now + load.every, arrive);
    };
    at(load.from ?? 0, () => {
      lane.backlog = load.backlog ?? 0;
      if (load.every) arrive();
      update(lane);
    });
    return lane;
  });

  const left = (lane) => lane.backlog + lane.arrivals.length;
  const update = (lane) => scheduler.setDemand(lane.share, left(lane) > 0 ? 'slot' : 'none', left(lane) > 1, now);

  function start(slot) {
    const lane = slot.lane.owner;
    const since = lane.backlog > 0 && lane.backlog-- ? (lane.from ?? 0) : lane.arrivals.shift();
    const duration = typeof lane.duration === 'number' ? lane.duration : lane.duration(lane.waits.length);
    lane.waits.push(now - since);
    lane.slotTime += Math.min(duration, TIMEOUT, length - now);
    most = Math.max(most, ++running);
    scheduler.start(slot, now);
    update(lane);
    at(now + Math.min(duration, TIMEOUT), () => {
      running--;
      scheduler.release(slot, now, duration >= TIMEOUT);
    });
  }

  const tick = () => {
    scheduler.tick(now);
    if (scheduler.used.burst < size.burst && lanes.some(left)) idleWhileWaiting++;
    at(now + TICK, tick);
  };
  at(TICK + 0.01, tick);
  while (events.length > 0) {
    now = events.at(-1).time;
    while (events.at(-1)?.time === now) events.pop().act();
    for (let slot = scheduler.grant(); slot; slot = scheduler.grant()) start(slot);
  }

  const results = lanes.map(({ tenant, waits, slotTime, arrivals }) => {
    const longestWait = [...waits, ...arrivals.map((since) => length - since)].reduce((a, b) => Math.max(a, b), 0);
    return [tenant, { starts: waits.length, slotTime, slots: slotTime / length, longestWait }];
  });
  return { lanes: Object.fromEntries(results), most, idleWhileWaiting };
}
