import { GiveUp } from '../../api/verdicts.js';

/** A file from memory. Paths and URLs are never read. */
export interface Attachment {
  filename: string;
  /** Bytes, the file's text, or a `data:…;base64,` URL. */
  content: string | Uint8Array;
  /** Says that a string `content` is base64, not the text of the file. */
  encoding?: 'base64' | undefined;
  /** By default it follows from the `data:` URL, or else from the file name. */
  contentType?: string | undefined;
  /** Embeds an image that the HTML shows with `src="cid:…"`. */
  cid?: string | undefined;
}

/** An attachment whose content needs no more decoding. */
export interface DecodedAttachment extends Omit<Attachment, 'encoding'> {
  content: string | Buffer;
}

const DATA_URL = /^\s*data:([\w.+-]+\/[\w.+-]+)?(?:;[^,\n]{0,500})?;base64,/i;

/** Node skips what is not base64, and so would turn any text into a broken file. */
function fromBase64(text: string, filename: string): Buffer {
  const digits = text.replace(/\s/g, '').replace(/={1,2}$/, '');
  if (!/[^\w+/-]/.test(digits) && digits.length % 4 !== 1) return Buffer.from(digits, 'base64');
  throw new GiveUp(`The content of the attachment "${filename}" is not base64.`);
}

export function decoded({ content, encoding, ...rest }: Attachment): DecodedAttachment {
  if (typeof content !== 'string') return { ...rest, content: Buffer.from(content) };
  const [prefix = '', type] = DATA_URL.exec(content) ?? [];
  if (!prefix && !encoding) return { ...rest, content };
  const bytes = fromBase64(content.slice(prefix.length), rest.filename);
  return { ...rest, contentType: rest.contentType ?? type, content: bytes };
}
