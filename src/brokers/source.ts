import type { QueueSet, Topics } from '../api/topics.js';
import type { Postrider } from '../postrider.js';
import { Inbox, UNREADABLE } from './inbox.js';
import { type Feed, Intake, type Settings } from './intake.js';

/** Consumes from a broker and publishes into the store, until it is stopped or Postrider is closed. */
export interface Source {
  /** Whether it is subscribed now. While it is not, it keeps trying. */
  readonly connected: boolean;
  /** Commits and acknowledges what it has taken, and disconnects. */
  stop(): Promise<void>;
}

/** Starts a source, and resolves after its first try to subscribe, whether or not the broker was there. */
export async function startSource<T extends Topics, Q extends QueueSet>(
  typed: Postrider<T, Q>,
  settings: Settings,
  subscribe: () => Promise<Feed>,
): Promise<Source> {
  // What a broker brings is checked when it is published, not when this is compiled.
  const post = typed as unknown as Postrider;
  await post.queues.define(UNREADABLE, { subscribe: [] });
  const inbox = new Inbox(post);
  const intake = new Intake(inbox, settings, subscribe);
  // Closing Postrider stops this worker, which stops the intake.
  const reread = Object.assign(inbox.reread.bind(inbox), { close: () => intake.stop() });
  const worker = post.work({ [UNREADABLE]: reread }, { fair: 1, burst: 0 });
  await intake.start();
  return {
    get connected() {
      return intake.connected;
    },
    stop: () => intake.stop().then(() => worker.stop()),
  };
}
