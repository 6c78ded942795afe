import { jetstreamManager } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { findProgram, freePort, reach, scratchFolder, startServer } from './servers.js';

/** The NATS server's path, if it is installed. */
export const natsProgram = findProgram('nats-server');

/** Starts one JetStream server, or a cluster of several. */
export async function startNats(size = 1, flags: string[] = []) {
  if (!natsProgram) throw new Error('NATS is not installed (apt-get install nats-server)');
  const folder = scratchFolder('nats');
  const addresses = () => Promise.all(Array.from({ length: size }, async () => `nats://127.0.0.1:${await freePort()}`));
  const [urls, routes] = [await addresses(), await addresses()];

  const nodes = await Promise.all(
    urls.map(async (url, n) => {
      const [name, { port }] = [`node${n}`, new URL(url)];
      const cluster = size > 1 ? ['--cluster_name', 'test', '--cluster', routes[n]!, '--routes', routes.join(',')] : [];
      const args = ['-a', '127.0.0.1', '-p', port, '-n', name, '-js', '-sd', name, ...cluster, ...flags];
      const server = await startServer(natsProgram, args, { cwd: folder.path, ready: () => reach(Number(port)) });
      return { name, url, kill: () => server.stop() };
    }),
  );
  return {
    urls,
    nodes,
    async destroy() {
      await Promise.all(nodes.map((node) => node.kill()));
      await folder.remove();
    },
  };
}

/** A bare client, to set streams up and to play other systems. */
export async function natsClient(servers: string[]) {
  const connection = await connect({ servers, noAsyncTraces: true, reconnectTimeWait: 100 });
  const manager = await jetstreamManager(connection, { checkAPI: false, timeout: 2000 });
  return { connection, manager, jetstream: manager.jetstream() };
}
