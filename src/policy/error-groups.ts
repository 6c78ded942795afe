/** A status is no id: it tells one cause from another. It follows its name, or starts a mail server's reply. */
const STATUS =
  /(?<=\b(?:answered|http|status|status code):? )[1-5]\d\d\b|\b[45]\d\d[ -][45]\.\d{1,3}\.\d{1,3}\b|(?<=^|: )[45]\d\d(?= [A-Z])/;
const ADDRESS = /[\w.+-]+@[\w.-]*\w/;
/** A random id may happen to have no digit, and is then known by its label. */
const LABELLED_ID = /(?<=\b(?:(?:request|trace|correlation)[ _-]?id[ :="']+|id[:=] ?))[\w-]+|\breq_[\w-]+/;
const PADDED_BASE64 = /(?<![\w+/])(?=[a-z+/]*\d)[a-z\d+/]{22,}==?(?![\w"'])/;
/** What follows the word is the rest of a decimal, a time or an IP address. */
const WORD_WITH_DIGIT = /(?<![\w-])[\w-]*\d[\w-]*(?:[.,:]\d\w*|::?[\da-f]{1,4}\b)*/;
const HEX_WITHOUT_DIGIT = /\b[a-f]{8,}\b/;

const IDS = [ADDRESS, LABELLED_ID, PADDED_BASE64, WORD_WITH_DIGIT, HEX_WITHOUT_DIGIT];
const VARYING = new RegExp(`(${STATUS.source})|${IDS.map(({ source }) => source).join('|')}`, 'gi');

const LONG_WORD = /[\w-]{14,}/g;
const PREFIXED_ID = /^[a-z]+_([A-Za-z]{12,})$/;
const CAMEL_CASE_PART = /[A-Z]?[a-z]+|[A-Z]+(?![a-z])/g;

/** Tells an id of random letters from a name in code, whose parts are words and so have vowels. */
function isRandom(word: string): boolean {
  const [, afterPrefix] = PREFIXED_ID.exec(word) ?? [];
  const letters = afterPrefix ?? word;
  if (!/[a-z]/.test(letters) || !/[A-Z]/.test(letters)) return false;
  const withoutVowel = letters.match(CAMEL_CASE_PART)!.filter((part) => !/[aeiouy]/i.test(part));
  return withoutVowel.length >= (afterPrefix ? 1 : 3);
}

/** What the errors of one cause have in common: the text, with `#` for each id, number and address. */
export function errorGroup(error: string): string {
  return error
    .replace(VARYING, (_, status: string | undefined) => status ?? '#')
    .replace(LONG_WORD, (word) => (isRandom(word) ? '#' : word));
}
