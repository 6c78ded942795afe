import { serve } from '@hono/node-server';
import { Hono } from 'hono';

const app = new Hono().post('/v1/messages', (context) => context.json({}, 201));
serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 0 }, ({ port }) => {
  console.log(JSON.stringify({ url: `http://127.0.0.1:${port}` }));
});
