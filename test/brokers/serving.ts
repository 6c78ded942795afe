import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { folderWith, serve } from '../cli/command.js';
import { onSqlite } from '../support/stores.js';
import { type Broker, listen, sender, settled } from './mesh.js';

/** What holds for `postrider serve`, on either broker. */
export function serving(broker: Broker): void {
  onSqlite('the server', (store) => {
    it('consumes, delays and relays by its configuration file alone, and stops on SIGTERM', async () => {
      const [there, back] = [await broker.channel(), await broker.channel()];
      const shared = { url: `\${BROKER_URL}`, service: 'server' };
      const configuration = stringify({
        sources: [{ [broker.kind]: { ...shared, ...there.source('server') } }],
        queues: { later: { subscribe: 'order/*', delay: '100ms', [broker.kind]: { ...shared, ...back.relay } } },
      });
      const cwd = folderWith({ 'postrider.yaml': configuration });
      const server = await serve([], { cwd, env: { BROKER_URL: there.url } });

      const { post } = await sender(store, broker, there, 'from');
      await listen(post, broker, back, 'to');
      await post.publish('order/paid', 7, { key: 'o-7' });
      const [, returned] = await settled(post, { queue: 'in' }, 2);
      expect(returned).toMatchObject({ data: 7, key: 'o-7', headers: { 'postrider-via': 'from,server' } });
      server.child.kill('SIGTERM');
      expect(await server.ended).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/warn|error/) });
    });
  });
}
