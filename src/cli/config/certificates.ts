import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { firstMistake, options } from '../../api/check.js';
import { networkShape } from '../../destinations/webhook/network-options.js';
import type { ConfigFile, Path } from './file.js';

const pathOrPem = z.string().describe("A PEM file's path, relative to this file, or the PEM text itself.");

/** The schema of a webhook's `tls` in the configuration, where a certificate or key may be a file. */
export const tlsFiles = options({ ca: pathOrPem, cert: pathOrPem, key: pathOrPem, passphrase: z.string() })
  .partial()
  .optional();

/** Replaces the paths in a section's `tls` with what their files hold, and checks that. */
export function loadCertificates(file: ConfigFile, path: Path, section: unknown): void {
  const tls = (section as { tls?: z.input<typeof tlsFiles> } | undefined)?.tls;
  if (!tls) return;
  for (const name of ['ca', 'cert', 'key'] as const) {
    const given = tls[name];
    if (given === undefined || given.includes('-----BEGIN')) continue;
    try {
      tls[name] = readFileSync(resolve(dirname(file.name), given), 'utf8');
    } catch (error) {
      // The message leaves out the value, which may be a key that lacks its first line.
      file.refuse(
        [...path, 'tls', name],
        `It is no PEM text, and no file that can be read (${(error as NodeJS.ErrnoException).code}).`,
      );
    }
  }
  const { error } = networkShape.tls.safeParse(tls);
  if (error) file.refuse([...path, 'tls', ...firstMistake(error).path], firstMistake(error).message);
}
