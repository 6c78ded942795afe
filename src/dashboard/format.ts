const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

export const number = (value: number): string =>
  value.toLocaleString('en', { maximumFractionDigits: value < 100 ? 1 : 0 });

/** As "1 queue" or "2 queues". */
export function counted(count: number, one: string, many = `${one}s`): string {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/** Milliseconds in the largest unit that fits, as "250 ms" or "1.5 h". */
export function span(milliseconds: number): string {
  const [unit, size] = UNITS.find(([, size]) => milliseconds >= size) ?? ['ms', 1];
  const amount = milliseconds / size;
  return `${number(amount < 10 ? amount : Math.round(amount))} ${unit}`;
}

/** As "3 min ago" or "in 2 h". */
export function relative(time: string): string {
  const ahead = Math.round((Date.parse(time) - Date.now()) / 1000) * 1000;
  if (ahead === 0) return 'now';
  return ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
}

/** In the reader's own zone. */
export function moment(time: string): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });
}

/** A share from 0 to 1, as "12.5%". */
export const percent = (share: number): string => `${number(share * 100)}%`;

/** The first few names, as "a, b, c and 4 more". */
export function some(names: string[], most = 3): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${number(names.length - most)} more` : '');
}

/** A queue's option as it was given: text, or milliseconds. */
export const given = (duration: unknown): string => (typeof duration === 'number' ? span(duration) : `${duration}`);

/** Indents JSON, unless reading it would alter it, as it does a very large number. */
export function indented(json: string, data: unknown): string {
  return JSON.stringify(data) === json ? JSON.stringify(data, null, 2) : json;
}

export const sum = <T>(items: T[], of: (item: T) => number): number => items.reduce((all, one) => all + of(one), 0);
