import { type FilterImplOptions, Liquid, type LiquidOptions } from 'liquidjs';
import { unknownName } from '../../api/check.js';
import type { Delivery } from '../../api/delivery.js';
import { GiveUp } from '../../api/verdicts.js';
import { PostriderError } from '../../errors.js';
import { type Address, contact, entries, shield } from './address.js';
import type { Mail } from './mail.js';
import type { MailTemplates } from './options.js';

const VARIABLES = ['data', 'secret', 'tenant', 'key', 'topic', 'headers', 'id'] as const;
const HAS_LIQUID = /\{[{%]/;

type Render<Result> = (scope: object) => Result;

/** `escapers` are the filters that do the work of `outputEscape`, and so must not have it done again. */
function dialect(outputEscape?: LiquidOptions['outputEscape'], escapers: string[] = []): Liquid {
  const liquid = new Liquid({
    outputEscape,
    strictVariables: true,
    strictFilters: true,
    lenientIf: true,
    timezoneOffset: 0,
    templates: {},
    parseLimit: 5e6,
    renderLimit: 2000,
    memoryLimit: 5e7,
  });
  // With no files to read these could only fail, so they do it at start-up.
  for (const tag of ['include', 'render', 'layout']) delete liquid.tags[tag];
  for (const name of escapers) {
    liquid.registerFilter(name, { raw: true, handler: liquid.filters[name] } as FilterImplOptions);
  }
  return liquid;
}

const plain = dialect();
const markup = dialect('escape', ['escape', 'escape_once']);
const addressList = dialect(shield);
const link = dialect((value) => encodeURIComponent(String(value ?? '').toWellFormed()), ['url_encode']);

function compile(liquid: Liquid, field: string, source: string): Render<string> {
  if (!HAS_LIQUID.test(source)) return () => source;
  const template = naming(`email(), at ${field}`, 'INVALID_OPTION', () => {
    const parsed = liquid.parse(source);
    const stranger = liquid.globalVariablesSync(parsed).find((name) => !VARIABLES.some((known) => known === name));
    if (stranger === undefined) return parsed;
    throw new Error(`${unknownName('variable', stranger, VARIABLES)} The payload's fields are under "data".`);
  });
  return (scope) => naming(`The "${field}" template`, 'INVALID_DATA', () => liquid.renderSync(template, scope));
}

function naming<Result>(where: string, code: PostriderError['code'], work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw new PostriderError(code, `${where}: ${(error as Error).message}`);
  }
}

function compileAddresses(field: string, sources: string | string[] = []): Render<Address[]> {
  const source = [sources].flat().join(',');
  if (!HAS_LIQUID.test(source)) {
    const fixed = naming('email()', 'INVALID_OPTION', () => entries(source).map((entry) => contact(field, entry)));
    return () => fixed;
  }
  const render = compile(addressList, field, source);
  return (scope) => entries(render(scope));
}

function compileText(liquid: Liquid, field: string, source: string | undefined): Render<string | undefined> {
  return source === undefined ? () => undefined : compile(liquid, field, source);
}

/** Parses every template now, so that a broken one fails at start-up, and gives what renders them. */
export function compileMail(templates: MailTemplates): (delivery: Delivery) => Mail {
  const from = compileAddresses('from', templates.from);
  const to = compileAddresses('to', templates.to);
  const cc = compileAddresses('cc', templates.cc);
  const bcc = compileAddresses('bcc', templates.bcc);
  const replyTo = compileAddresses('replyTo', templates.replyTo);
  const subject = compileText(plain, 'subject', templates.subject);
  const text = compileText(plain, 'text', templates.text);
  const html = compileText(markup, 'html', templates.html);
  // A template that spells out the start of the URL takes values as its parts; any other is given whole URLs.
  const takesParts = /^\s*(https?|mailto):/i.test(templates.unsubscribe ?? '');
  const unsubscribe = compileText(takesParts ? link : plain, 'unsubscribe', templates.unsubscribe);
  const headers = Object.entries(templates.headers ?? {}).map(
    ([name, source]) => [name, compile(plain, `headers.${name}`, source)] as const,
  );
  const attachments = (templates.attachments ?? []).map(({ filename, content, ...rest }, index) => {
    const name = compile(plain, `attachments.${index}.filename`, filename);
    const body = typeof content === 'string' ? compile(plain, `attachments.${index}.content`, content) : () => content;
    return (scope: object) => ({ ...rest, filename: name(scope), content: body(scope) });
  });

  return (delivery) => {
    const scope: Record<string, unknown> = {};
    for (const name of VARIABLES) scope[name] = delivery[name];
    const [sender, another] = from(scope);
    if (another) throw new GiveUp('"from" gives more than one address. Put a name that holds a comma in quotes.');
    return {
      from: sender,
      to: to(scope),
      cc: cc(scope),
      bcc: bcc(scope),
      replyTo: replyTo(scope),
      subject: subject(scope),
      text: text(scope),
      html: html(scope),
      unsubscribe: unsubscribe(scope),
      headers: Object.fromEntries(headers.map(([name, render]) => [name, render(scope)])),
      attachments: attachments.map((render) => render(scope)),
    };
  };
}
