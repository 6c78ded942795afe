import { createSign, type KeyLike } from 'node:crypto';
import { z } from 'zod';

// The messages never show the value, which may be a key.
const PEM_EXPECTED = 'Expected PEM text, which starts with "-----BEGIN". To use a file, pass what it holds.';
const KEY_EXPECTED = '"privateKey" cannot sign. Give an RSA key as PEM text, with real line breaks, and not a path.';

const group = z.record(z.string(), z.unknown());

/** The schema of a mail server's `tls`. Node takes a path for a certificate, and then trusts no server. */
export const tls = group.superRefine((given, context) => {
  for (const name of ['ca', 'cert', 'key']) {
    if ([given[name]].flat().some((one) => typeof one === 'string' && !one.includes('-----BEGIN'))) {
      context.addIssue({ code: 'custom', path: [name], message: PEM_EXPECTED });
    }
  }
});

function canSign(key: unknown): boolean {
  try {
    return createSign('RSA-SHA256').sign(key as KeyLike).length > 0;
  } catch {
    return false;
  }
}

/** The schema of a mail server's `dkim`. nodemailer sends a mail unsigned, and says nothing, if it cannot use a key. */
export const dkim = group.superRefine((given, context) => {
  for (const one of [given.keys ?? given].flat()) {
    const { domainName, keySelector, privateKey } = Object(one);
    if (!domainName || !keySelector) context.addIssue('Give "domainName", "keySelector" and "privateKey".');
    else if (!canSign(privateKey)) context.addIssue(KEY_EXPECTED);
  }
});
