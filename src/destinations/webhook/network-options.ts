import { X509Certificate } from 'node:crypto';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { z } from 'zod';
import { options } from '../../api/check.js';

/** Certificates for `https:` receivers, each as PEM text. */
export interface TlsOptions {
  /** Certificate authorities to trust besides the public ones. */
  ca?: string | Uint8Array | undefined;
  /** A client certificate, for receivers that ask for one. */
  cert?: string | Uint8Array | undefined;
  /** The client certificate's private key. */
  key?: string | Uint8Array | undefined;
  /** The key's passphrase, if it has one. */
  passphrase?: string | undefined;
}

/** How requests reach their receivers. */
export interface NetworkOptions {
  /** A forward proxy that takes CONNECT, as `'http://user:password@proxy.internal:3128'`. */
  proxy?: string | undefined;
  /** A private certificate authority, or a client certificate. */
  tls?: TlsOptions | undefined;
}

// These messages never show the value, which may hold a password or a key.
const PROXY_EXPECTED =
  'Expected a URL such as "http://user:password@proxy.internal:3128", with any "/", "?" or "#" in the password percent-encoded.';
const PEM_EXPECTED = 'Expected PEM text, which starts with "-----BEGIN". To use a file, pass what it holds.';

function isProxyUrl(text: string): boolean {
  const url = URL.parse(text);
  return url !== null && /^https?:$/.test(url.protocol) && url.pathname + url.search + url.hash === '/';
}

const pem = z.preprocess(
  (given) => (given instanceof Uint8Array ? Buffer.from(given).toString() : given),
  z.string({ error: PEM_EXPECTED }).refine((text) => text.includes('-----BEGIN'), PEM_EXPECTED),
);

/** The context that checked options describe. It throws if a certificate or key cannot be read. */
export function secureContextOf({ ca, ...client }: z.output<typeof tlsShape>): SecureContext {
  // Node passes over a damaged authority in silence.
  if (ca !== undefined) new X509Certificate(ca);
  return createSecureContext({ ...client, ca: ca === undefined ? undefined : [...rootCertificates, ca] });
}

const tlsShape = options({ ca: pem, cert: pem, key: pem, passphrase: z.string() }).partial();

const tls = tlsShape
  .refine(({ cert, key }) => (cert === undefined) === (key === undefined), 'Give both cert and key, or neither.')
  .superRefine((given, context) => {
    try {
      secureContextOf(given);
    } catch (error) {
      context.addIssue(`A certificate or key cannot be used (${(error as Error).message}).`);
    }
  });

/** The schemas of {@link NetworkOptions}. */
export const networkShape = {
  proxy: z.string({ error: PROXY_EXPECTED }).refine(isProxyUrl, PROXY_EXPECTED).optional(),
  tls: tls.optional(),
};

export type Network = z.output<z.ZodObject<typeof networkShape>>;
