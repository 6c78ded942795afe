import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Delivery, Handler, Postrider } from '../../../dist/index.js';
import type { Payload } from '../contenders/contender.js';
import { fill, latch, now, payload, percentile, perSecond, QUEUE } from '../load.js';
import type { SinkPorts } from '../sinks.js';
import type { Case, Cases, Run } from './case.js';

// Libraries are loaded where they are used, since every case's process loads this file.
const open = async (run: Run) => (await import('../contenders/postrider.js')).openPostrider(run.setup);

const MAILS = 10_000;
const REQUESTS = 40_000;
/** As many as one lane has in flight at a worker's defaults. */
const IN_FLIGHT = 48;
const FROM = 'Shop <shop@example.com>';

async function startSinks() {
  const [ports] = await once(fork(new URL('../sinks.js', import.meta.url), { execArgv: [] }), 'message');
  const { smtp, http } = ports as SinkPorts;
  // With nodemailer's default of 100 mails a connection, both sides would mostly wait to reconnect.
  return { smtp: { host: '127.0.0.1', port: smtp, maxMessages: 1e6 }, url: `http://127.0.0.1:${http}` };
}

type Sinks = Awaited<ReturnType<typeof startSinks>>;

/** Times a backlog through a destination, from starting the worker until the last outcome is stored. */
function durable(
  count: number,
  destination: (sinks: Sinks, post: Postrider) => Promise<Handler>,
): Pick<Case, 'prepare' | 'measure'> {
  return {
    prepare: async (run) => fill(await run.open(), run.scaled(count)),
    async measure(run) {
      const post = await open(run);
      const send = await destination(await startSinks(), post);
      const [start, end] = [now(), latch()];
      let sent = 0;
      const worker = post.work({
        async [QUEUE](delivery: Delivery) {
          await send(delivery);
          if (++sent === run.scaled(count)) end.open();
        },
      });
      await end.opened;
      await worker.stop();
      const rate = perSecond(sent, start);
      await post.close();
      return { 'messages/s': rate };
    },
  };
}

/** Times the same sends with no queue. */
function bare(count: number, client: (sinks: Sinks) => Promise<(data: Payload) => Promise<unknown>>): Case['measure'] {
  return async (run) => {
    const send = await client(await startSinks());
    const start = now();
    let begun = 0;
    const keepSending = async () => {
      while (begun < run.scaled(count)) await send(payload(begun++));
    };
    await Promise.all(Array.from({ length: IN_FLIGHT }, keepSending));
    return { 'messages/s': perSecond(begun, start) };
  };
}

const SUPPRESSED = 1_000_000;
const loadEmail = () => import('../../../dist/destinations/email/index.js');
const LETTER = {
  from: FROM,
  to: 'customer{{ data.n }}@example.com',
  subject: 'Order {{ data.n }}',
  text: '{{ data.text }}',
};

const suppressions: Case = {
  title: 'Send 10,000 mails past a million suppressed addresses, against sending with no suppressions',
  baseline: 'email',
  targets: [{ level: 'must', atLeast: 0.9, times: ['baseline'] }],
  ...durable(MAILS, async ({ smtp }, post) => {
    const { email, Suppressions } = await loadEmail();
    return email({ smtp, ...LETTER, suppressions: new Suppressions(post) });
  }),
  async prepare(run) {
    await fill(await run.open(), run.scaled(MAILS));
    const post = await open(run);
    const list = new (await loadEmail()).Suppressions(post);
    // They sort among the recipients, so that look-ups spread over the whole index.
    for (let from = 0; from < run.scaled(SUPPRESSED); from += 10_000) {
      await list.add(Array.from({ length: 10_000 }, (_, n) => `customer${from + n}@example.net`));
    }
    await post.close();
  },
};

const ENDPOINTS = 5000;
const HANGING = 50;

const hangingEndpoints: Case = {
  title: 'Start delay at 200 messages/s over 5,000 endpoints, while 50 that have timed out before go on hanging',
  targets: [{ level: 'must', atMost: 100 }],
  setup: { features: { open: { secretKeys: [Buffer.alloc(32, 'benchmark').toString('base64')] } } },
  async measure(run) {
    const { Endpoints } = await import('../../../dist/destinations/webhook/index.js');
    const [post, { url }] = [await open(run), await startSinks()];
    const endpoints = new Endpoints(post, { allow: ['127.0.0.1/32'], timeout: '2s' });
    const creating = now();
    for (let n = 0; n < ENDPOINTS; n++) {
      await endpoints.create({ url: n < HANGING ? `${url}/hang` : url, subscribe: 'event', tenant: `t${n}` });
    }
    const created = perSecond(ENDPOINTS, creating);

    const delays: number[] = [];
    const [pattern, send] = Object.entries(endpoints.handlers)[0]!;
    const timedOut = new Set<string>();
    post.on('failed', ({ queue }) => timedOut.add(queue));
    post.work({
      [pattern](delivery: Delivery) {
        const { due } = delivery.data as Payload;
        if (due) delays.push(now() - due);
        return send(delivery);
      },
    });
    // Enough to keep each of them hanging to the end.
    const backlog = Array.from({ length: HANGING * 100 }, (_, n) => `t${n % HANGING}`);
    await post.publishMany(backlog.map((tenant, n) => ({ topic: 'event', data: payload(n), tenant })));
    while (timedOut.size < HANGING) await sleep(20);

    const [start, count] = [now(), run.scaled(2000)];
    for (let n = 0; n < count; n++) {
      await sleep(start + n * 5 - now());
      const tenant = `t${HANGING + ((n * 7) % (ENDPOINTS - HANGING))}`;
      void post.publish('event', { ...payload(n), due: now() }, { tenant });
    }
    while (delays.length < count) await sleep(20);
    return { 'p99 ms': percentile(delays, 99), 'p50 ms': percentile(delays, 50), 'endpoints created/s': created };
  },
};

const silentEndpoints: Case = {
  title: 'Start delay of a new endpoint, beside 300 that accept requests and never answer',
  targets: [{ level: 'must', atMost: 100 }],
  setup: hangingEndpoints.setup!,
  async measure(run) {
    const { Endpoints } = await import('../../../dist/destinations/webhook/index.js');
    const [post, { url }] = [await open(run), await startSinks()];
    const endpoints = new Endpoints(post, { allow: ['127.0.0.1/32'] });
    for (let n = 0; n < 300; n++) await endpoints.create({ url: `${url}/hang`, subscribe: 'noise', allTenants: true });
    await endpoints.create({ url, subscribe: 'event', allTenants: true });
    const delays: number[] = [];
    const [pattern, send] = Object.entries(endpoints.handlers)[0]!;
    const worker = post.work({
      [pattern](delivery: Delivery) {
        const { due } = delivery.data as Payload;
        if (due) delays.push(now() - due);
        return send(delivery);
      },
    });
    await post.publishMany(Array.from({ length: 20 }, (_, n) => ({ topic: 'noise', data: payload(n) })));
    await sleep(1000);
    // It lasts for longer than a request's time-out, so that the silent ones also come back as slow.
    const count = run.scaled(240);
    for (let n = 0; n < count; n++) {
      await post.publish('event', { ...payload(n), due: now() });
      await sleep(100);
    }
    await worker.stop({ timeout: 0 });
    return { 'p99 ms': percentile(delays, 99), '% started': (100 * delays.length) / count };
  },
};

export const destinationCases: Cases = {
  email: {
    title: 'Send 10,000 templated mails, against bare pooled nodemailer',
    baseline: 'bare-nodemailer',
    targets: [{ level: 'must', atLeast: 0.85, times: ['baseline'] }],
    ...durable(MAILS, async ({ smtp }) => (await loadEmail()).email({ smtp, ...LETTER })),
  },
  suppressions,
  'bare-nodemailer': {
    title: 'Send 10,000 mails with pooled nodemailer and no queue',
    measure: bare(MAILS, async ({ smtp }) => {
      const pool = (await import('nodemailer')).createTransport({ ...smtp, pool: true });
      return ({ n, text }) =>
        pool.sendMail({ from: FROM, to: `customer${n}@example.com`, subject: `Order ${n}`, text });
    }),
  },
  webhook: {
    title: 'Post 40,000 signed webhooks, against bare undici',
    baseline: 'bare-undici',
    targets: [{ level: 'must', atLeast: 0.7, times: ['baseline'] }],
    ...durable(REQUESTS, async ({ url }) => {
      const { webhook, generateSigningSecret } = await import('../../../dist/destinations/webhook/index.js');
      return webhook({ url, signingSecret: generateSigningSecret() });
    }),
  },
  'bare-undici': {
    title: 'Post 40,000 unsigned requests with undici and no queue',
    measure: bare(REQUESTS, async ({ url }) => {
      const pool = new (await import('undici')).Pool(url);
      const headers = { 'content-type': 'application/json' };
      return async (data) => {
        const { body } = await pool.request({ path: '/', method: 'POST', headers, body: JSON.stringify(data) });
        await body.dump();
      };
    }),
  },
  'hanging-endpoints': hangingEndpoints,
  'silent-endpoints': silentEndpoints,
};
