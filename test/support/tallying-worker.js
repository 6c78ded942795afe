// A worker process that serves every queue and, at its parent's word, stops and reports the data that it was given.
import { once } from 'node:events';
import { Postrider } from 'postrider';

const post = await Postrider.open({ database: process.argv[2] });
const report = { got: [], errors: [] };
post.on('error', (error) => report.errors.push(error.message));
post.work({ '*': ({ data }) => report.got.push(data) });
process.on('disconnect', () => process.exit());
process.send('ready');
await once(process, 'message');
await post.close();
process.send(report);
