import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { Postrider } from 'postrider';

async function main() {
  new NodeTracerProvider().register();
  const post = await Postrider.open({ database: ':memory:', queues: { greet: { subscribe: 'hello' } } });
  await post.publish('hello', null);
  await post.runDue({ greet: ({ headers }) => console.log(Object.keys(headers).join()) });
  await post.close();
}

main();
