import { Postrider } from '../../dist/index.js';

const post = await Postrider.open({ database: process.argv[2]! });
post.work({ chunks() {} });
process.on('disconnect', () => process.exit());
process.send!('working');
