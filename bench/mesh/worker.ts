// One worker process. It starts at the first message, and answers each with how many it has delivered.
import { setTimeout as sleep } from 'node:timers/promises';
import { Postrider } from '../../dist/index.js';

process.on('disconnect', () => process.exit());
const [database, queue] = process.argv.slice(2);
const post = await Postrider.open({ database: database! });
let delivered = 0;
post.on('delivered', () => delivered++);
process.once('message', () => post.work({ [queue!]: () => sleep(20) }));
process.on('message', () => process.send!(delivered));
process.send!('ready');
