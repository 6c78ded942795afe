import { unknownName } from '../../api/check.js';
import { PostriderError } from '../../errors.js';
import type { Message, Postrider } from '../../postrider.js';
import { checkOptionNames, draft, MESSAGE_FIELDS, NO_ENGINE } from '../../publishing/draft.js';
import type { QueueOptions } from '../../queues/options.js';

/** Finds what would make the engine refuse a message, and stores nothing. */
export class Rehearsal {
  readonly #post: Postrider;
  #queues: Promise<Map<string, QueueOptions>> | undefined;

  constructor(post: Postrider) {
    this.#post = post;
  }

  /** Only a message with a queue or a secret depends on the queues, and only then is there a promise. */
  check(message: Message): Promise<void> | undefined {
    checkOptionNames(message, MESSAGE_FIELDS);
    const { queue, secret } = draft(NO_ENGINE, message.topic, message.data, message);
    return queue === null && secret === null ? undefined : this.#checkRoute(message);
  }

  async #checkRoute({ topic, tenant, queue, secret }: Message): Promise<void> {
    this.#queues ??= this.#post.queues.list().then((all) => new Map(all.map(({ name, options }) => [name, options])));
    const queues = await this.#queues;
    const names = queue ? [queue] : (await this.#post.queues.route(topic, tenant)).queues.map(({ name }) => name);
    if (queue && !queues.has(queue))
      throw new PostriderError('UNKNOWN_QUEUE', unknownName('queue', queue, [...queues.keys()]));
    if (queue && (queues.get(queue)!.tenant ?? tenant) !== tenant) {
      throw new PostriderError('INVALID_OPTION', `Queue "${queue}" takes only another tenant's messages.`);
    }
    if (secret && !names.some((name) => queues.get(name)?.secrets)) {
      throw new PostriderError('NO_SECRET_QUEUE', `It has a secret, and no queue with secrets: true takes "${topic}".`);
    }
  }
}
