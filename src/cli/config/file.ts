import { existsSync, readFileSync } from 'node:fs';
import stripJsonComments from 'strip-json-comments';
import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from 'yaml';
import { Failure, MISUSED } from '../failure.js';

export type Path = readonly PropertyKey[];

const USUAL_NAMES = ['postrider.yaml', 'postrider.yml', 'postrider.json'];

/** A value that YAML takes for something other than text: an alias, a tag, a folded block or a map. */
const NEEDS_QUOTES = /(?:[:,[-]\s+|\[)(?:[*!>@]|{{)|[[{][^"']*\${/;

function textOf(name: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(name)).replace(/\r\n?/g, '\n');
  } catch (error) {
    const reason = error instanceof TypeError ? 'it is not UTF-8 text. Save it as UTF-8.' : (error as Error).message;
    throw new Failure(`Cannot read ${name}: ${reason}`, MISUSED);
  }
}

/** A YAML or JSON file that knows where each of its keys stands. */
export class ConfigFile {
  readonly name: string;
  readonly value: unknown;
  readonly #text: string;
  readonly #lines = new LineCounter();
  readonly #document: Document;

  /** The named file, or else one with a usual name in the working folder, or else an empty one. */
  static find(given: string | undefined): ConfigFile {
    const name = given ?? USUAL_NAMES.find((usual) => existsSync(usual));
    return name === undefined ? new ConfigFile('', '') : new ConfigFile(name, textOf(name));
  }

  private constructor(name: string, text: string) {
    this.name = name;
    // Comments become spaces, so positions hold. What is left of JSON is YAML.
    this.#text = /\.jsonc?$/i.test(name) ? stripJsonComments(text) : text;
    const document = parseDocument(this.#text, {
      lineCounter: this.#lines,
      merge: true,
      prettyErrors: false,
      logLevel: 'error',
    });
    this.#document = document;
    const [fault] = [...document.errors, ...document.warnings];
    if (fault) this.#refuseAt(fault.pos[0], `${fault.message}.`);
    visit(document, {
      Alias: (_, alias) => {
        if (!alias.resolve(document)) this.#refuseAt(alias.range![0], 'No anchor has this name.');
      },
      Scalar: (_, { value, range }) => {
        if (Number.isInteger(value) && !Number.isSafeInteger(value)) {
          this.#refuseAt(range![0], 'This number is too large to keep exactly. Put it in quotes.');
        }
      },
    });
    this.value = document.toJS() ?? {};
  }

  /** Ends the command with a message that names the file, the line and the key. */
  refuse(path: Path, message: string): never {
    this.#refuseAt(this.#offsetOf(path), path.length > 0 ? `${path.join('.')}: ${message}` : message);
  }

  /** Where a key is, or else the nearest key above it. */
  #offsetOf(path: Path): number {
    let node: unknown = this.#document.contents;
    let offset = 0;
    for (const step of path) {
      if (isAlias(node)) node = node.resolve(this.#document);
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
      node = isSeq(node) ? node.items[step as number] : pair?.value;
      const mark = pair?.key ?? node;
      if (!isNode(mark)) break;
      offset = mark.range![0];
    }
    return offset;
  }

  #refuseAt(offset: number, message: string): never {
    const { line, col } = this.#lines.linePos(offset);
    const text = this.#text.split('\n')[line - 1] ?? '';
    const hint = NEEDS_QUOTES.test(text)
      ? ' In YAML, quote a value that starts with *, !, >, @ or {{, or has a variable inside brackets.'
      : '';
    throw new Failure(`${this.name}:${line}:${col}: ${message}${hint}`, MISUSED);
  }
}
