import type { JSX } from 'preact';
import { serves } from '../../policy/serving.js';
import type { Answers, Queue, Worker } from '../answers.js';
import { counted, sum } from '../format.js';
import { useAnswer } from '../live.js';
import { Loaded } from '../parts/panel.js';
import { link } from '../route.js';
import { useSession } from '../session.js';

interface Worry {
  tone: 'dead' | 'paused';
  title: string;
  advice: string;
  href: string;
}

const NAMED = 3;
/** A queue that is pulled over HTTP has no worker, so the lack of one matters only once work is left waiting. */
const NEGLECTED_AFTER = 10_000;

function some(names: string[]): string {
  return names.slice(0, NAMED).join(', ') + (names.length > NAMED ? ` and ${names.length - NAMED} more` : '');
}

function worries(queues: Queue[], workers: Worker[], unrouted: Answers['statistics/unrouted']['items']): Worry[] {
  const names = (test: (queue: Queue) => unknown): string => some(queues.filter(test).map(({ name }) => name));
  const dead = sum(queues, ({ counts }) => counts.dead);
  const held = names(({ breaker }) => breaker === 'open');
  const neglected = names(
    ({ name, paused, oldestDueAge }) =>
      !paused && (oldestDueAge ?? 0) > NEGLECTED_AFTER && !workers.some((worker) => serves(worker, name)),
  );
  const found: (Worry | false)[] = [
    (workers.length === 0 || neglected !== '') && {
      tone: 'dead',
      title: 'No live worker',
      advice: `Start one${neglected && ` for ${neglected}`} with post.work() or postrider serve.`,
      href: link('fairness'),
    },
    dead > 0 && {
      tone: 'dead',
      title: counted(dead, 'dead letter'),
      advice: `In ${names(({ counts }) => counts.dead)}. Mend the cause, then redrive.`,
      href: link('dead'),
    },
    held !== '' && {
      tone: 'paused',
      title: 'Destination down',
      advice: `Holding ${held} until a probe gets through.`,
      href: link('search', { state: 'waiting', queue: queues.find(({ breaker }) => breaker === 'open')?.name }),
    },
    unrouted.length > 0 && {
      tone: 'paused',
      title: counted(
        sum(unrouted, ({ count }) => count),
        'unrouted message',
      ),
      advice: `No queue took ${some(unrouted.map(({ topic }) => topic))}.`,
      href: link('routing'),
    },
  ];
  return found.filter((worry) => worry !== false);
}

/** What needs somebody's attention, each leading to the view that helps. */
export function Trouble(): JSX.Element {
  const { queues, workers } = useSession();
  const unrouted = useAnswer('statistics/unrouted');
  const value =
    queues.value &&
    workers.value &&
    unrouted.value &&
    worries(queues.value.items, workers.value.items, unrouted.value.items);
  return (
    <Loaded from={{ value, error: workers.error ?? unrouted.error }}>
      {(all) => (
        <div class="worries">
          {all.map(({ tone, title, advice, href }) => (
            <a key={href} href={href} class={`worry ${tone}`}>
              <strong>{title}</strong> <span>{advice}</span>
            </a>
          ))}
          {all.length === 0 && (
            <p class="worry delivered">
              <strong>All is well</strong> <span>Workers are live, and nothing is dead or unrouted.</span>
            </p>
          )}
        </div>
      )}
    </Loaded>
  );
}
