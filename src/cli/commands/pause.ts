import { type Flags, withPostrider } from '../config/connection.js';
import { report } from '../output.js';

export function setPause(verb: 'pause' | 'resume', queue: string, flags: Flags): Promise<void> {
  return withPostrider(flags, async (post) => {
    await post.queues[verb](queue);
    const paused = verb === 'pause';
    report(flags, { queue, paused }, paused ? `Paused ${queue}. It goes on receiving messages.` : `Resumed ${queue}.`);
  });
}
