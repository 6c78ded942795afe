import type { z } from 'zod';
import { checkQueue } from '../../admin/definitions.js';
import { unknownName } from '../../api/check.js';
import type { Source } from '../../brokers/source.js';
import {
  type BatchHandler,
  type Handler,
  type Logger,
  type Postrider,
  PostriderError,
  type QueueOptions,
} from '../../index.js';
import { Schemas } from '../../publishing/schemas.js';
import { timetable } from '../../publishing/timetable.js';
import { loadCertificates } from './certificates.js';
import { isServerKey, part } from './connection.js';
import { destinations } from './destinations.js';
import type { ConfigFile, Path } from './file.js';
import { read } from './read.js';
import { serviceOptions } from './schema.js';
import { sources } from './sources.js';

/** What `serve` runs. */
interface Service extends Omit<z.input<typeof serviceOptions>, 'queues' | 'sources'> {
  queues: Record<string, QueueOptions>;
  handlers: Record<string, Handler | BatchHandler>;
  /** Each starts a source. */
  sources: ((post: Postrider, logger: Logger) => Promise<Source>)[];
}

/** Runs a step that uses a part of the file, and blames that part for a refusal. */
async function at<T>(file: ConfigFile, path: Path, step: () => T): Promise<Awaited<T>> {
  try {
    return await step();
  } catch (error) {
    if (!(error instanceof PostriderError)) throw error;
    file.refuse(path, error.message);
  }
}

/** Reads and checks everything before the database is touched. */
export async function serviceOf(file: ConfigFile, post?: () => Postrider): Promise<Service> {
  // A section whose entries are all commented out is null.
  const given = read(
    file,
    serviceOptions,
    part(file, (key, value) => isServerKey(key) && value !== null),
  );
  const service: Service = { ...given, queues: {}, handlers: {}, sources: [] };
  loadCertificates(file, ['endpoints'], given.endpoints);
  for (const [name, queue] of Object.entries(given.queues ?? {})) {
    const options: Record<string, unknown> = { ...queue };
    loadCertificates(file, ['queues', name, 'webhook'], options.webhook);
    for (const [kind, { create }] of Object.entries(destinations)) {
      if (kind in options)
        service.handlers[name] = await at(file, ['queues', name, kind], () =>
          create(options[kind] as never, { file, post }),
        );
      delete options[kind];
    }
    service.queues[name] = options as unknown as QueueOptions;
    await at(file, ['queues', name], () => checkQueue(name, service.queues[name]!));
  }
  for (const [name, schedule] of Object.entries(given.schedules ?? {})) {
    await at(file, ['schedules', name], () => timetable(new Schemas({}), name, schedule));
  }
  for (const [tenant, { queues = {} }] of Object.entries(given.tenants ?? {})) {
    const known = Object.keys(service.queues);
    for (const name of Object.keys(queues))
      if (!known.includes(name)) file.refuse(['tenants', tenant, 'queues', name], unknownName('queue', name, known));
  }
  for (const [position, source] of (given.sources ?? []).entries()) {
    const [kind, options] = Object.entries(source)[0] as [string, object];
    const { loadClient, start } = sources[kind]!;
    await at(file, ['sources', position, kind], loadClient);
    service.sources.push((post, logger) => start(post, { ...options, logger } as never));
  }
  return service;
}
