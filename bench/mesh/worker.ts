// One worker process. It starts when told to, and answers each later message with how many it has delivered.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Postrider } from '../../dist/index.js';

process.on('disconnect', () => process.exit());
const [database, queue] = process.argv.slice(2);
const post = await Postrider.open({ database: database! });
let delivered = 0;
post.on('delivered', () => delivered++);
process.send!('ready');
await once(process, 'message');
post.work({ [queue!]: () => sleep(20) });
process.on('message', () => process.send!(delivered));
