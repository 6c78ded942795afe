import type { Postrider } from '../postrider.js';
import type { QueueSet, Topics } from '../topics.js';
import { Consumer, type Settings, type Subscribe } from './consumer.js';
import { MessageWriter, UNREADABLE } from './writer.js';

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
  subscribe: Subscribe,
): Promise<Source> {
  // What a broker brings is checked when it is published, not when this is compiled.
  const post = typed as unknown as Postrider;
  await post.queues.define(UNREADABLE, { subscribe: [] });
  const writer = new MessageWriter(post);
  const consumer = new Consumer(writer, settings, subscribe);
  // Closing Postrider stops this worker, which stops the consumer.
  const reread = Object.assign(writer.reread.bind(writer), { close: () => consumer.stop() });
  const worker = post.work({ [UNREADABLE]: reread }, { fair: 1, burst: 0 });
  await consumer.start();
  return {
    get connected() {
      return consumer.connected;
    },
    stop: () => consumer.stop().then(() => worker.stop()),
  };
}
