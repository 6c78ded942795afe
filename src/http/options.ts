import { z } from 'zod';
import { options } from '../api/check.js';
import type { Endpoints } from '../destinations/webhook/index.js';
import type { Logger, Worker } from '../index.js';

export const SCOPES = ['publish', 'consume', 'read', 'admin'] as const;

/** What a caller may do. `admin` includes the others. */
export type Scope = (typeof SCOPES)[number];

/** A token that may do only some things. */
export interface ScopedToken {
  token: string;
  scopes: readonly Scope[];
}

type Verdict = boolean | readonly Scope[] | null | undefined;

/** Decides on a request by the application's own sign-in: true for everything, a list of scopes, or false. */
export type Authorize = (request: Request) => Verdict | Promise<Verdict>;

/** The options of `httpApi`. One of `token`, `tokens` and `authorize` is needed. */
export interface HttpOptions {
  /** A bearer token that may do everything. */
  token?: string | undefined;
  /** Bearer tokens with limited scopes. */
  tokens?: readonly ScopedToken[] | undefined;
  /** Asked about each request that carries none of the tokens. It must not read the body. */
  authorize?: Authorize | undefined;
  /** The path that requests start with, as `'/postrider'`, if the framework does not take it off. */
  basePath?: string | undefined;
  /** With it, webhook endpoints are managed at `/v1/endpoints`. */
  endpoints?: Endpoints | undefined;
  /** With it, `/healthz` fails while this worker is stalled. */
  worker?: Pick<Worker, 'health'> | undefined;
  /** Hears of requests that failed for a reason other than the caller's. Default: lines on stderr. */
  logger?: Logger | undefined;
}

/** The message never shows the value. */
export const token = z
  .string({ error: 'Expected a token, as text. Is a variable unset?' })
  .regex(/^[!-~]{1,1000}$/, 'A token is 1 to 1,000 ASCII characters with no spaces. "openssl rand -hex 24" makes one.');

export const scopedToken = options({ token, scopes: z.array(z.enum(SCOPES)).min(1) });

export const httpOptions = options({
  token: token.optional(),
  tokens: z.array(scopedToken).default([]),
  authorize: z.custom<Authorize>((value) => typeof value === 'function', 'Expected a function.').optional(),
  basePath: z
    .string()
    .regex(/^(\/[\w.~-]+)*\/?$/, 'Expected a path such as "/postrider".')
    .transform((path) => path.replace(/\/$/, ''))
    .default(''),
  endpoints: z.custom<Endpoints>().optional(),
  worker: z.custom<Pick<Worker, 'health'>>().optional(),
  logger: z.custom<Logger>().optional(),
}).refine(
  ({ token, tokens, authorize }) => token !== undefined || tokens.length > 0 || authorize !== undefined,
  'Give a token or an authorize function, so that the API is not open to everybody. Is a variable unset?',
);

export type CheckedOptions = z.output<typeof httpOptions>;
