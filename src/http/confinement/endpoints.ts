import type { Endpoint, EndpointChanges, Endpoints, NewEndpoint } from '../../destinations/webhook/index.js';
import { unknownEndpoint } from '../../destinations/webhook/stored.js';
import { LIMITS } from '../limits.js';
import type { Caller } from '../options.js';
import { Problem } from '../problems.js';
import { withTenant } from './boundary.js';

/** The calls that change or show one endpoint, whose id they take first. */
type ById = 'signingSecret' | 'rotateSecret' | 'deliveries' | 'resend' | 'recover' | 'disable' | 'enable' | 'remove';

/** The calls on endpoints that the API makes. */
export interface ConfinedEndpoints
  extends Pick<Endpoints, ById | 'events' | 'create' | 'list' | 'update' | 'sendTest'> {
  get(id: string): Promise<Endpoint>;
}

const MINUTE = 60_000;

/** Counts what each tenant does in the current minute. */
class Quota {
  readonly #most: number;
  readonly #what: string;
  readonly #used = new Map<string, number>();
  #resetAt = 0;

  constructor(most: number, what: string) {
    this.#most = most;
    this.#what = what;
  }

  spend(tenant: string | undefined): void {
    if (tenant === undefined) return;
    const now = performance.now();
    if (now >= this.#resetAt) {
      this.#used.clear();
      this.#resetAt = now + MINUTE;
    }
    const used = this.#used.get(tenant) ?? 0;
    if (used >= this.#most) {
      const seconds = String(Math.ceil((this.#resetAt - now) / 1000));
      const detail = `The limit is ${this.#most} ${this.#what} a minute. Try again in ${seconds} s.`;
      throw new Problem('RATE_LIMITED', detail, { 'retry-after': seconds });
    }
    this.#used.set(tenant, used + 1);
  }
}

/** Gives a function that makes the endpoints as one caller may use them. */
export function endpointConfiner(endpoints: Endpoints): (caller: Caller) => ConfinedEndpoints {
  const tests = new Quota(LIMITS.testsPerMinute, 'tests');
  const changes = new Quota(LIMITS.changesPerMinute, 'changes');

  return ({ tenant, queues, scopes }) => {
    if (queues) throw new Problem('FORBIDDEN', 'A caller that is limited to queues has no webhook endpoints.');

    async function get(id: string): Promise<Endpoint> {
      const endpoint = await endpoints.get(id);
      if (!endpoint || (tenant !== undefined && endpoint.tenant !== tenant)) throw unknownEndpoint(id);
      return endpoint;
    }

    function ifOwn<Rest extends unknown[], Result>(
      method: (id: string, ...rest: Rest) => Promise<Result>,
      quota?: Quota,
    ): typeof method {
      return async (id, ...rest) => {
        await get(id);
        quota?.spend(tenant);
        return method.call(endpoints, id, ...rest);
      };
    }

    /** A customer who could name any topic could subscribe to internal ones, and `ttl` is what bounds their backlog. */
    function checkChanges({ subscribe, ttl }: EndpointChanges): void {
      if (scopes.includes('admin')) return;
      if (ttl !== undefined) throw new Problem('FORBIDDEN', 'Setting ttl needs the scope "admin".');
      if (subscribe !== undefined && !endpoints.events) {
        throw new Problem(
          'FORBIDDEN',
          'Events cannot be chosen here until Endpoints has a catalogue, its "events" option.',
        );
      }
    }

    return {
      events: endpoints.events,
      get,
      list: (filter = {}) => endpoints.list(withTenant(tenant, filter)),
      create(endpoint) {
        if (tenant !== undefined && endpoint.allTenants)
          throw new Problem('FORBIDDEN', 'The caller is limited to one tenant.');
        checkChanges(endpoint);
        changes.spend(tenant);
        return endpoints.create(withTenant<NewEndpoint>(tenant, endpoint));
      },
      update(id, given) {
        checkChanges(given);
        return ifOwn(endpoints.update, changes)(id, given);
      },
      signingSecret: ifOwn(endpoints.signingSecret),
      deliveries: ifOwn(endpoints.deliveries),
      sendTest: ifOwn(endpoints.sendTest, tests),
      rotateSecret: ifOwn(endpoints.rotateSecret, changes),
      resend: ifOwn(endpoints.resend, changes),
      recover: ifOwn(endpoints.recover, changes),
      disable: ifOwn(endpoints.disable, changes),
      enable: ifOwn(endpoints.enable, changes),
      remove: ifOwn(endpoints.remove, changes),
    };
  };
}
