import { describeSkipped } from '../policy/skipped.js';
import type { Delivery } from './answers.js';
import { change } from './api.js';
import { counted } from './format.js';
import type { Question } from './session.js';

/** The changes that an operator can make. Each gives the question to ask first, or else says what it did. */

const letters = (count: number): string => counted(count, 'dead letter');
const GONE = 'It is no longer waiting, so nothing was changed.';

/** Dead letters to change: the filter that selects them, how many that was a moment ago, and what they share. */
export interface Selection {
  filter: object;
  count: number;
  capped?: boolean;
  where: string;
}

const named = ({ count, capped }: Selection): string => `${capped ? 'over ' : ''}${letters(count)}`;

export function redrive(selection: Selection): Question {
  return {
    title: `Redrive ${named(selection)}?`,
    detail: `${selection.where} Each falls due now, with a full set of attempts.`,
    verb: 'Redrive',
    async act() {
      const { count, skipped } = await change<{ count: number; skipped: object }>(
        'deliveries/redrive',
        selection.filter,
      );
      return `Redrove ${letters(count)}. ${describeSkipped(skipped) ?? ''}`.trim();
    },
  };
}

export function discard(selection: Selection): Question {
  return {
    title: `Discard ${named(selection)}?`,
    detail: `${selection.where} This cannot be undone.`,
    verb: 'Discard',
    danger: true,
    act: async () =>
      `Discarded ${letters((await change<{ count: number }>('deliveries/discard', selection.filter)).count)}.`,
  };
}

async function move(id: string, when: object, done: string): Promise<string> {
  const { count } = await change<{ count: number }>('deliveries/reschedule', { id, ...when });
  return count > 0 ? done : GONE;
}

export function runNow({ id, queue }: Delivery): Question {
  return {
    title: 'Run this delivery now?',
    detail: `Delivery ${id} to ${queue} skips the rest of its wait.`,
    verb: 'Run now',
    act: () => move(id, { delay: 0 }, 'It is due now.'),
  };
}

export function reschedule({ id, queue }: Delivery): Question {
  return {
    title: 'Reschedule this delivery',
    detail: `Delivery ${id} to ${queue} gets a new due time. If it has a deadline, that stays.`,
    verb: 'Reschedule',
    asksTime: 'Due at',
    act: (time) => move(id, { at: new Date(time).toISOString() }, 'Rescheduled.'),
  };
}

export function cancel({ id, queue }: Delivery): Question {
  return {
    title: 'Cancel this delivery?',
    detail: `Delivery ${id} to ${queue} gets no further attempt. This cannot be undone.`,
    verb: 'Cancel delivery',
    danger: true,
    async act() {
      const { cancelled, running } = await change<{ cancelled: number; running: number }>('deliveries/cancel', { id });
      if (running > 0) return 'It is running. Its handler was told to stop, and it will not be retried.';
      return cancelled > 0 ? 'Cancelled.' : GONE;
    },
  };
}

export async function setPaused(queue: string, paused: boolean): Promise<string> {
  await change(`queues/${encodeURIComponent(queue)}/${paused ? 'pause' : 'resume'}`);
  return `${paused ? 'Paused' : 'Resumed'} ${queue}.`;
}
