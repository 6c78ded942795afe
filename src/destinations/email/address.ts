import addressparser from 'nodemailer/lib/addressparser';
import MimeNode from 'nodemailer/lib/mime-node';
import { GiveUp } from '../../api/verdicts.js';

/** One mailbox: `'customer@example.com'`, `'Shop <shop@example.com>'`, or its two parts. */
export type Address = string | { name?: string | undefined; address: string };

/** An address that is known to be exactly one, spelt as the server will be told it. */
export class Contact {
  readonly name: string;
  readonly address: string;

  constructor(name: string, address: string) {
    this.name = name;
    this.address = address;
  }
}

const LONGEST = 998;
const speller = new MimeNode();

/** Reads one address, and gives up on anything more or less. */
export function contact(field: string, given: Address): Contact {
  if (given instanceof Contact) return given;
  const { name, address: text } = typeof given === 'string' ? { name: '', address: given } : given;
  const [first, second] = text.length <= LONGEST && !/\p{Cc}/u.test(text.trim()) ? addressparser(text) : [];
  const [address] = first?.address && !second ? speller.setEnvelope({ to: first }).getEnvelope().to : [];
  if (address) return new Contact(name || first!.name, address);
  throw new GiveUp(`"${field}" needs exactly one e-mail address in each entry (several are a list), but got: ${text}`);
}

// While a template's own punctuation is read, that of its values is stood in for by Unicode's noncharacters.
const PUNCTUATION = ',<>"';
const STAND_INS = '\ufdd0\ufdd1\ufdd2\ufdd3';

/** Escapes a value for an address template, so that it can neither start another entry nor leave its own part. */
export function shield(value: unknown): string {
  return String(value ?? '').replace(/[,<>"]/g, (mark) => STAND_INS[PUNCTUATION.indexOf(mark)]!);
}

function unshield(text: string): string {
  return text.replace(/[\ufdd0-\ufdd3]/g, (mark) => PUNCTUATION[STAND_INS.indexOf(mark)]!).trim();
}

/** Splits a rendered address template into its entries. */
export function entries(rendered: string): Address[] {
  const parts = (rendered.match(/(?:"[^"]*"|[^,]+?(?=[",]|$))+/g) ?? []).map((part) => part.trim()).filter(Boolean);
  return parts.map((part) => {
    const [, name, address] = /^([^<]*)<([^<>]*)>$/.exec(part) ?? [];
    if (name === undefined || address === undefined) return unshield(part);
    return { name: unshield(name.trim().replace(/^"(.*)"$/s, '$1')), address: unshield(address) };
  });
}
