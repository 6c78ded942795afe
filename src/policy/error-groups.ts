/** A status is no id: it tells one cause from another. It follows its name, or starts a mail server's reply. */
const STATUS =
  /(?<=\b(?:answered|http|status|status code):? )[1-5]\d\d\b|\b[45]\d\d[ -][45]\.\d{1,3}\.\d{1,3}\b|(?<=^|: )[45]\d\d(?= [A-Z])/;
const ADDRESS = /[\w.+-]+@[\w.-]*\w/;
/** A random id may happen to have no digit, and is then known by its label. */
const LABELLED_ID =
  /(?<=\b(?:(?:request|trace|correlation)[ _-]?id[ :="']+|id[:=] ?))[\w-]+|\breq_[\w-]+|\b[a-f]{8,}\b/;
const WORD_WITH_DIGIT = /(?<![\w-])[\w-]*\d[\w-]*(?:[.,:]\d+)*/;

const VARYING = new RegExp(
  `(${STATUS.source})|${ADDRESS.source}|${LABELLED_ID.source}|${WORD_WITH_DIGIT.source}`,
  'gi',
);

/** What the errors of one cause have in common: the text, with `#` for each id, number and address. */
export function errorGroup(error: string): string {
  return error.replace(VARYING, (_, status: string | undefined) => status ?? '#');
}
