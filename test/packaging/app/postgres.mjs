import { Postrider } from 'postrider';

async function main(database) {
  const post = await Postrider.open({ database, queues: { greet: { subscribe: 'hello' } } });
  await post.publish('hello', 'PostgreSQL');
  await post.runDue({ greet: ({ data }) => console.log(data) });
  await post.close();
  await Postrider.open({ database: ':memory:' }).catch(({ code }) => console.log(code));
}

main(process.argv[2]);
