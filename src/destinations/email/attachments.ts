import { GiveUp } from '../../api/verdicts.js';

/** A file from memory. Paths and URLs are never read. */
export interface Attachment {
  filename: string;
  /** Bytes, the file's text, or a `data:` URL. */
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

const BASE64_URL = /^\s*data:([\w.+-]+\/[\w.+-]+)?(?:;[^,\n]{0,500})?;base64,/i;
/** It needs a media type, so that a text which begins with "data:" stays as it is. */
const TEXT_URL = /^\s*data:([\w.+-]+\/[\w.+-]+)(?:;[^,\n]{0,500})?,/i;

/** A lone `%` stays, as in browsers. */
function percentDecoded(text: string): Buffer {
  const bytes = Buffer.from(text).toString('latin1');
  return Buffer.from(
    bytes.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))),
    'latin1',
  );
}

/** Node skips what is not base64, and so would turn any text into a broken file. */
function fromBase64(text: string, filename: string): Buffer {
  const digits = text.replace(/\s/g, '').replace(/={1,2}$/, '');
  if (!/[^\w+/-]/.test(digits) && digits.length % 4 !== 1) return Buffer.from(digits, 'base64');
  throw new GiveUp(`The content of the attachment "${filename}" is not base64.`);
}

export function decoded({ content, encoding, ...rest }: Attachment): DecodedAttachment {
  if (typeof content !== 'string') return { ...rest, content: Buffer.from(content) };
  const base64Url = BASE64_URL.exec(content);
  if (encoding && !base64Url) return { ...rest, content: fromBase64(content, rest.filename) };
  const [prefix, type] = base64Url ?? TEXT_URL.exec(content) ?? [];
  if (!prefix) return { ...rest, content };
  const body = percentDecoded(content.slice(prefix.length));
  const bytes = base64Url ? fromBase64(body.toString('latin1'), rest.filename) : body;
  return { ...rest, contentType: rest.contentType ?? type, content: bytes };
}
