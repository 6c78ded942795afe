import { type FilterImplOptions, Liquid, type LiquidOptions } from 'liquidjs';
import { escapeValue } from './address-list.js';

/** The engines for each kind of field. They differ in how they escape a value. */
export type Dialects = Record<'plain' | 'html' | 'addresses' | 'url' | 'attachment', Liquid>;

type Filter = Extract<FilterImplOptions, (...given: never[]) => unknown>;

const DATE_FILTERS = ['date', 'date_to_xmlschema', 'date_to_rfc822', 'date_to_string', 'date_to_long_string'];
/** As seconds this is in the year 5138, and as milliseconds in 1973. */
const LEAST_MILLISECONDS = 1e11;
const WITHOUT_ZONE = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?$/;

export function hasLiquid(source: string): boolean {
  return /\{[{%]/.test(source);
}

/** Liquid reads every number as epoch seconds, and a time without a zone in the zone of the machine. */
function asMoment(value: unknown): unknown {
  if (typeof value === 'string' && WITHOUT_ZONE.test(value)) return `${value.replace(' ', 'T')}Z`;
  const number = typeof value === 'string' && /^-?\d+(\.\d+)?$/.test(value) ? Number(value) : value;
  if (typeof number !== 'number') return value;
  if (Math.abs(number) >= LEAST_MILLISECONDS * 1000) {
    throw new Error(`${value} is too large for a time in epoch seconds or milliseconds`);
  }
  return Math.abs(number) >= LEAST_MILLISECONDS ? new Date(number) : number;
}

/** Bytes that went through JSON are an object or a list, which would print as "[object Object]" or a row of digits. */
function asFileText(value: unknown): string {
  if (typeof value !== 'object' || value === null) return String(value ?? '');
  throw new Error('An object or a list is no file. Publish bytes as base64, or add the filter "json" or "join"');
}

/** `escapers` are the filters that do the work of `outputEscape`, and so must not have it done again. */
function dialect(
  files: Record<string, string> | undefined,
  outputEscape?: LiquidOptions['outputEscape'],
  escapers: string[] = [],
): Liquid {
  const liquid = new Liquid({
    outputEscape,
    strictVariables: true,
    strictFilters: true,
    lenientIf: true,
    timezoneOffset: 0,
    // Given a map of templates, Liquid never reads the disk.
    templates: Object.assign(Object.create(null), files),
    cache: true,
    parseLimit: 5e6,
    renderLimit: 2000,
    memoryLimit: 5e7,
  });
  for (const tag of files ? [] : ['include', 'render', 'layout']) {
    liquid.registerTag(tag, {
      parse() {
        throw new Error(`"${tag}" needs the option "templates", which names a folder of template files`);
      },
      render() {},
    });
  }
  for (const name of escapers) {
    liquid.registerFilter(name, { raw: true, handler: liquid.filters[name] } as FilterImplOptions);
  }
  for (const name of DATE_FILTERS) {
    const format = liquid.filters[name] as Filter;
    liquid.registerFilter(name, function (value, ...rest) {
      return format.call(this, asMoment(value), ...rest);
    });
  }
  return liquid;
}

/** Makes the engines. `files` are the templates that `layout`, `render` and `include` can name. */
export function dialects(files: Record<string, string> | undefined): Dialects {
  return {
    plain: dialect(files),
    html: dialect(files, 'escape', ['escape', 'escape_once']),
    attachment: dialect(files, asFileText),
    addresses: dialect(files, escapeValue),
    url: dialect(files, (value) => encodeURIComponent(String(value ?? '').toWellFormed()), ['url_encode']),
  };
}
