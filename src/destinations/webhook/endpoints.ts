import { randomBytes } from 'node:crypto';
import { check, unknownName } from '../../api/check.js';
import type { Handler } from '../../api/delivery.js';
import { PostriderError, show } from '../../errors.js';
import type { Duration, Postrider, Published, QueueDefinition, QueueOptions } from '../../index.js';
import {
  type Endpoint,
  type EndpointChanges,
  endpointChanges,
  endpointFilter,
  endpointOf,
  type NewEndpoint,
  newEndpoint,
  rotation,
  type Settings,
} from './endpoint.js';
import { endpointHandler } from './endpoint-handler.js';
import { type EndpointsOptions, endpointsOptions } from './endpoints-options.js';
import { type Guard, guardAllowing, refuseEarly } from './guard.js';
import { generateSigningSecret } from './signature.js';

/** Each is one more signature in every request. */
const MOST_RETIRING = 4;

/** A `Postrider`, whatever its topics and queues. */
type AnyPostrider = Pick<Postrider, 'queues'> & { publish(...args: never[]): unknown };

/** Lays changes over values: `undefined` changes nothing, and `null` takes a value away. */
function amended<Values extends object>(
  values: Values,
  changes: { [Name in keyof Values]?: Values[Name] | null },
): Values {
  const given = Object.entries(changes).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    [...new Map([...Object.entries(values), ...given])].filter(([, value]) => value !== null),
  ) as Values;
}

/**
 * Webhook URLs that your customers register at run time. Each is a queue of its own, kept in the database.
 *
 * @example
 * const endpoints = new Endpoints(post);
 * post.work(endpoints.handlers);
 * const { id, signingSecret } = await endpoints.create({ url, subscribe: 'order/*', tenant: 'north' });
 */
export class Endpoints {
  /** For `post.work`: serves every endpoint, also those that any process creates later. */
  readonly handlers: { [prefix: `${string}*`]: Handler };
  readonly #post: Postrider;
  readonly #prefix: string;
  readonly #guard: Guard;
  readonly #queueOptions: Pick<QueueOptions, 'retry' | 'timeout' | 'ttl'>;
  readonly #listeners = new Set<(endpoint: Endpoint) => unknown>();

  constructor(post: AnyPostrider, options: EndpointsOptions = {}) {
    const { prefix, allow, ...queueOptions } = check(endpointsOptions, options, 'Endpoints');
    this.#post = post as Postrider;
    this.#prefix = prefix;
    this.#guard = guardAllowing(allow);
    this.#queueOptions = queueOptions;
    const handler = endpointHandler(this.#guard, (queue, url, reason) => this.#disableGone(queue, url, reason));
    this.handlers = { [`${prefix}*` as const]: handler };
  }

  /** Registers a URL. It gets the messages that are published from now on. */
  async create(endpoint: NewEndpoint): Promise<Endpoint & { signingSecret: string }> {
    const {
      signingSecret = generateSigningSecret(),
      tenant,
      allTenants: _,
      ...given
    } = check(newEndpoint, endpoint, 'endpoints.create');
    const id = randomBytes(12).toString('hex');
    const settings: Settings = { url: given.url, secret: signingSecret, retiring: [] };
    const blank = { ...this.#queueOptions, subscribe: given.subscribe, tenant, settings };
    await this.#post.queues.define(this.#prefix + id, this.#changed(blank, given));
    return { ...(await this.#endpoint(id)), signingSecret };
  }

  /** One endpoint, if it exists. Check its `tenant` before you act on an id that a customer gave you. */
  async get(id: string): Promise<Endpoint | undefined> {
    const definition = await this.#post.queues.get(this.#prefix + id);
    return definition?.settings && endpointOf(definition, this.#prefix);
  }

  /** All endpoints, or those of one tenant. */
  async list(filter?: { tenant: string }): Promise<Endpoint[]> {
    const wanted = check(endpointFilter, filter, 'endpoints.list');
    return (await this.#post.queues.definitions(this.#prefix))
      .filter(({ options, settings }) => settings && (!wanted || options.tenant === wanted.tenant))
      .map((definition) => endpointOf(definition, this.#prefix));
  }

  /** Changes an endpoint. Waiting deliveries go to the new URL. */
  async update(id: string, changes: EndpointChanges): Promise<Endpoint> {
    const given = check(endpointChanges, changes, 'endpoints.update');
    await this.#post.queues.update((await this.#require(id)).name, (current) => this.#changed(current, given));
    return this.#endpoint(id);
  }

  /** The secret that an endpoint's requests are signed with. */
  async signingSecret(id: string): Promise<string> {
    return ((await this.#require(id)).settings as Settings).secret;
  }

  /** Gives an endpoint a new secret, and returns it. Earlier ones also sign for `overlap`, by default `'24h'`. */
  async rotateSecret(id: string, options: { overlap?: Duration; signingSecret?: string } = {}): Promise<string> {
    const { overlap, signingSecret = generateSigningSecret() } = check(rotation, options, 'endpoints.rotateSecret');
    const now = Date.now();
    await this.#amendSettings(id, ({ secret, retiring }) => ({
      secret: signingSecret,
      retiring: [{ secret, until: now + overlap }, ...retiring]
        .map((old) => ({ ...old, until: Math.min(old.until, now + overlap) }))
        .filter(({ until }) => until > now)
        .slice(0, MOST_RETIRING),
    }));
    return signingSecret;
  }

  /** Queues a message for this endpoint alone, whatever it subscribes to. Its delivery's history shows the answer. */
  async sendTest(id: string, topic = 'webhook/test', data: unknown = { endpoint: id }): Promise<Published> {
    const { name, options } = await this.#require(id);
    return this.#post.publish(topic, data, { queue: name, tenant: options.tenant });
  }

  /** Stops sending. Its messages wait, and are sent once it is enabled. */
  async disable(id: string): Promise<void> {
    await this.#post.queues.pause((await this.#require(id)).name);
  }

  /** Starts sending again. */
  async enable(id: string): Promise<void> {
    await this.#amendSettings(id, () => ({ disabledReason: undefined }));
    await this.#post.queues.resume(this.#prefix + id);
  }

  /** Removes an endpoint and its secrets, and cancels what it has not been sent yet. */
  async remove(id: string): Promise<void> {
    await this.#post.queues.remove((await this.#require(id)).name, { force: true });
  }

  /** Listens for an endpoint's being disabled by a 410, in the process that met it. Gives a function that stops listening. */
  on(name: 'disabled', listener: (endpoint: Endpoint) => unknown): () => void {
    if (name !== 'disabled')
      throw new PostriderError('INVALID_OPTION', unknownName('event', String(name), ['disabled']));
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Acts on a 410. Of all the requests that meet one, only the first to count it raises the event. */
  async #disableGone(queue: string, url: string, reason: string): Promise<void> {
    const id = queue.slice(this.#prefix.length);
    const { paused, settings } = await this.#require(id);
    const before = settings as Settings;
    // The answer of a URL that has since been replaced says nothing about the new one.
    if (paused || before.url !== url) return;
    await this.#post.queues.pause(queue);
    let first = false;
    await this.#amendSettings(id, ({ timesGone }) => {
      first = timesGone === before.timesGone;
      return first ? { disabledReason: reason, timesGone: (timesGone ?? 0) + 1 } : {};
    });
    if (!first) return;
    const endpoint = await this.#endpoint(id);
    await Promise.all(Array.from(this.#listeners, async (listener) => listener(endpoint)));
  }

  #changed(current: QueueOptions, { url, headers, description, ...limits }: EndpointChanges): QueueOptions {
    if (url) refuseEarly(this.#guard, url);
    return {
      ...amended(current, limits),
      settings: amended(current.settings as Settings, { url, headers, description }),
    };
  }

  async #amendSettings(id: string, change: (current: Settings) => Partial<Settings>): Promise<void> {
    await this.#post.queues.update((await this.#require(id)).name, (current) => ({
      ...current,
      settings: { ...current.settings, ...change(current.settings as Settings) },
    }));
  }

  async #endpoint(id: string): Promise<Endpoint> {
    return endpointOf(await this.#require(id), this.#prefix);
  }

  /** The queues' own error would suggest the nearest name, which is somebody else's endpoint. */
  async #require(id: string): Promise<QueueDefinition> {
    const definition = await this.#post.queues.get(this.#prefix + id);
    if (definition?.settings) return definition;
    throw new PostriderError('UNKNOWN_QUEUE', `There is no endpoint ${show(id)}. endpoints.list() gives their ids.`);
  }
}
