import type { JSX } from 'preact';
import type { Delivery, Queue } from '../answers.js';
import { setPaused } from '../changes/queues.js';
import { number, span } from '../format.js';
import { link } from '../route.js';
import { Action } from './action.js';
import { Badge, None } from './marks.js';

const AtLeast = (): JSX.Element => <small class="muted">at least </small>;

/** How many of a queue's deliveries are in a state, which leads to them. */
export function Count({
  queue: { name, counts, cap },
  state,
}: {
  queue: Queue;
  state: Delivery['state'];
}): JSX.Element {
  if (counts[state] === 0) return <None />;
  const href = state === 'dead' ? link('dead', { queue: name }) : link('search', { queue: name, state });
  return (
    <a href={href} class={state === 'dead' ? 'alarming' : 'quiet'}>
      {counts[state] >= cap && <AtLeast />}
      {number(counts[state])}
    </a>
  );
}

export function OldestDue({ queue: { oldestDueAge, counts, cap } }: { queue: Queue }): JSX.Element {
  if (oldestDueAge === null) return <None />;
  return (
    <>
      {counts.waiting >= cap && <AtLeast />}
      {span(oldestDueAge).replace(' ', '\u00a0')}
    </>
  );
}

/** Whatever sets a queue apart from one that workers are serving. */
export function QueueBadges({ queue: { paused, outage, removed, workers, pulled } }: { queue: Queue }): JSX.Element {
  if (removed) return <Badge state="removed" />;
  return (
    <>
      {paused && <Badge state="paused" />} {outage && <Badge state="dead" text="outage" />}{' '}
      {pulled ? <Badge state="running" text="pulled" /> : workers === 0 && <Badge state="idle" text="no worker" />}
    </>
  );
}

export function PauseAction({ queue: { name, paused, removed } }: { queue: Queue }): JSX.Element | null {
  return removed ? null : <Action label={paused ? 'Resume' : 'Pause'} task={() => setPaused(name, !paused)} />;
}
