import { goesBefore, type Place } from './accounts.js';
import { Heap } from './heap.js';
import type { Reserve } from './reserve.js';
import { type LaneShare, Line, type QueueShare } from './shares.js';

function lineGoesBefore<T>(a: Line<T>, b: Line<T>): boolean {
  return a.queue === b.queue ? goesBefore(a.lanePlace, b.lanePlace) : goesBefore(a.queuePlace, b.queuePlace);
}

function copy(to: Place, { key, turn }: Place): void {
  to.key = key;
  to.turn = turn;
}

/** The lanes that want a slot, in the order in which they are to get one: by their queue's account, and then their own. */
export class WaitingList<T> {
  readonly #reserve: Reserve;
  /** Lines, apart by how many fair slots they must leave free. */
  readonly #levels: { mustLeave: number; lines: Heap<Line<T>> }[] = [];

  constructor(reserve: Reserve) {
    this.#reserve = reserve;
  }

  /** The first of the lanes that may have a slot while this many are free. */
  first(free: number): LaneShare<T> | undefined {
    let best: Line<T> | undefined;
    for (const { mustLeave, lines } of this.#levels) {
      const line = lines.first;
      if (line && free > mustLeave && (!best || lineGoesBefore(line, best))) best = line;
    }
    return best?.lanes.first;
  }

  /** Puts a lane where it now belongs, and its queue too. */
  placeLane(lane: LaneShare<T>): void {
    const line = lane.demand === 'slot' ? this.#lineOf(lane) : undefined;
    if (line === lane.line) line?.lanes.update(lane);
    else {
      lane.line?.lanes.remove(lane);
      line?.lanes.add(lane);
      lane.line = line;
    }
    this.placeQueue(lane.queue);
  }

  placeQueue(queue: QueueShare<T>): void {
    const hasRoom = queue.account.held < Math.min(queue.limit, this.#reserve.queueLimit);
    for (const line of queue.lines) {
      const first = hasRoom ? line.lanes.first : undefined;
      if (!first) {
        this.#move(line, undefined);
        continue;
      }
      copy(line.queuePlace, queue.account);
      copy(line.lanePlace, first.account);
      this.#move(line, this.#level(this.#reserve.mustLeave(line.standing, queue)));
    }
  }

  #move(line: Line<T>, level: Heap<Line<T>> | undefined): void {
    if (level === line.level) level?.update(line);
    else {
      line.level?.remove(line);
      level?.add(line);
      line.level = level;
    }
  }

  #lineOf({ queue, account, duration, inCrowd }: LaneShare<T>): Line<T> {
    const standing = this.#reserve.standingOf(account.held, duration, inCrowd);
    const known = queue.lineOf(standing);
    if (known) return known;
    const line = new Line(queue, standing);
    queue.lines.push(line);
    return line;
  }

  #level(mustLeave: number): Heap<Line<T>> {
    for (const level of this.#levels) if (level.mustLeave === mustLeave) return level.lines;
    const lines = new Heap<Line<T>>(lineGoesBefore);
    this.#levels.push({ mustLeave, lines });
    return lines;
  }
}
