import { READY } from '../stages.js';
import type { Session } from './session.js';

/** Without statistics, the planner has to be told which index to use. Between them, these two hold what no claim does. */
export const READY_ROWS = `$deliveries d indexed by $ready where stage = ${READY} and claim_token is null`;
export const UNREADY_ROWS = `$deliveries d indexed by $unready where stage <> ${READY}`;

/** The queues that have any of these rows. It skips through their index, so the number of rows does not matter. */
export function* queuesWith(db: Session, rows: string): Generator<number> {
  const below = (queue: number): number | undefined =>
    db.value(`select max(queue_id) from ${rows} and queue_id < ?`, queue);
  for (let queue = below(2 ** 31); queue !== undefined; queue = below(queue)) yield queue;
}
