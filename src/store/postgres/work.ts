import type * as Records from '../records.js';
import { decodeRow } from '../rows.js';
import { Contended, type WorkStore } from '../store.js';
import type { Connections, Patience } from './connections.js';
import { decodeHeld, encodePublication } from './encoding.js';
import type { Site } from './site.js';

/** Workers retry by themselves. The deadline leaves time to renew a default lease on a fresh connection. */
const PATIENCE: Patience = { deadline: 10_000, retryFor: 0, repeatable: true };
const RENEWAL: Patience = { ...PATIENCE, deadline: 3000 };

function encodeAsk({ after, pastRank, ...ask }: Records.Ask): object {
  if (pastRank !== null) return { ...ask, rank: pastRank + 1 };
  return after ? { ...ask, rank: after[0], due: after[1], message: after[2] } : ask;
}

function inLaneOrder(a: Records.Row, b: Records.Row): number {
  const { message: x } = a;
  const { message: y } = b;
  return a.rank - b.rank || a.due - b.due || x.length - y.length || (x < y ? -1 : 1);
}

/** Folds consecutive ids of one claim and queue into ranges, each of which one index scan then deletes. */
function encodeClean(clean: Records.Hold[]): Record<'tokens' | 'queues' | 'firsts' | 'lasts' | 'places', string> {
  const firsts: Records.Hold[] = [];
  const lasts: string[] = [];
  const places: number[] = [];
  clean.forEach((hold, place) => {
    const first = firsts.at(-1);
    const id = Number(hold.message);
    const follows = Number.isSafeInteger(id) && id === Number(lasts.at(-1)) + 1;
    if (follows && first?.token === hold.token && first.queue === hold.queue) {
      lasts.pop();
    } else {
      firsts.push(hold);
      places.push(place);
    }
    lasts.push(hold.message);
  });
  const list = (field: keyof Records.Hold): string => `{${firsts.map((hold) => hold[field])}}`;
  return {
    tokens: list('token'),
    queues: list('queue'),
    firsts: list('message'),
    lasts: `{${lasts}}`,
    places: `{${places}}`,
  };
}

export class PostgresWork implements WorkStore {
  readonly #connections: Connections;
  readonly #site: Site;

  constructor(connections: Connections, site: Site) {
    this.#connections = connections;
    this.#site = site;
  }

  async poll(survey: Records.Survey | null): Promise<Records.Polled> {
    return JSON.parse(await this.#call('poll', { survey }));
  }

  async gauge(asks: Records.Ask[], suspects: boolean): Promise<Records.Gauge> {
    return JSON.parse(await this.#call('gauge', { asks: asks.map(encodeAsk), suspects }));
  }

  async claim(request: Records.ClaimRequest): Promise<Records.Claimed> {
    const text = await this.#call('claim', { ...request, asks: request.asks.map(encodeAsk) });
    const [now, token, result, ...records] = text.split('\x1e') as [string, string, Records.Claimed['result']];
    const rows = records.map((record) => decodeRow(record, token)).sort(inLaneOrder);
    return { now: Number(now), token, result, rows };
  }

  async renew(tokens: string[], lease: number): Promise<Records.Renewal> {
    return JSON.parse(await this.#call('renew', { tokens, lease }, RENEWAL));
  }

  async settle({
    clean,
    notes,
    outcomes,
    letters,
    close,
    vacate,
  }: Records.Settlement): Promise<Records.Settled | 'stale'> {
    const { id: store, now } = this.#site;
    const request = {
      ...encodeClean(clean),
      clean: clean.length,
      heads: clean.some(({ head }) => head),
      notes,
      outcomes: outcomes.map((outcome, n) => ({ n: n + 1, ...outcome })),
      version: letters?.version,
      letters: letters && encodePublication(letters, { store, now: now(), lockTimeout: null, notification: null }),
      close: `{${close}}`,
      vacate: `{${vacate}}`,
    };
    let reply: (Records.Settled & { written: string[] | null }) | 'stale';
    try {
      reply = JSON.parse(await this.#call('settle', request, { ...PATIENCE, repeatable: false }));
    } catch (error) {
      if (!(error instanceof Contended) || letters) throw error;
      return { snags: [...clean, ...outcomes].map((_, position) => [position, 'busy']), ready: [] };
    }
    if (reply === 'stale') return reply;
    const snags: Records.Settled['snags'] = reply.snags.map(([n, snag]) => [clean.length + n, snag]);
    if (reply.written) {
      const written = new Set(reply.written);
      clean.forEach(({ message, queue, token }, position) => {
        if (!written.has(`${message}-${queue}-${token}`)) snags.push([position, 'lost']);
      });
    }
    return { snags, ready: reply.ready };
  }

  async overdue(): Promise<Records.Row[]> {
    return decodeHeld(await this.#call('overdue', {}));
  }

  async held(holds: Records.Hold[]): Promise<Records.Row[]> {
    return decodeHeld(await this.#connections.read(`select ${this.#site.s}.held($1)`, JSON.stringify(holds)));
  }

  async prune(keep: number): Promise<boolean> {
    return (await this.#call('prune', { keep }, { ...PATIENCE, deadline: 60_000 })) === 'true';
  }

  async report(id: string, report: string | null, breakers: number[]): Promise<void> {
    await this.#call('report', { id, report, breakers }, RENEWAL);
  }

  #call(name: string, input: object, patience = PATIENCE): Promise<string> {
    const request = JSON.stringify({ ...input, now: this.#site.now() });
    return this.#connections.run(patience, `select ${this.#site.s}.${name}($1)`, request);
  }
}
