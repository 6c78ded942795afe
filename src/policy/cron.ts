import { Cron } from 'croner';
import { Temporal } from 'temporal-polyfill';

/** Gives the first slot after a time, or Infinity. Times are epoch milliseconds. */
export type Slots = (time: number) => number;

interface Field {
  first: number;
  last: number;
  /** The names of the values, from `first` on. */
  names?: string[];
}

/** Seconds, minutes, hours, days of the month, months, and days of the week. */
const FIELDS: Field[] = [
  { first: 0, last: 59 },
  { first: 0, last: 59 },
  { first: 0, last: 23 },
  { first: 1, last: 31 },
  { first: 1, last: 12, names: 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' ') },
  { first: 0, last: 7, names: 'sun mon tue wed thu fri sat'.split(' ') },
];
const [HOUR, DAY_OF_MONTH, DAY_OF_WEEK] = [2, 3, 5];
const LONGEST_TEXT = 1000;

/** Abbreviations that mean one place all year. Others have several meanings, or leave out daylight saving. */
const SOUND_ABBREVIATIONS = ['GMT', 'UCT', 'CET', 'EET', 'MET', 'WET', 'HST'];

function checkZone(timeZone: string): void {
  if (/^[a-z]{1,3}t$/i.test(timeZone) && !SOUND_ABBREVIATIONS.includes(timeZone.toUpperCase())) {
    throw new Error("A time zone's abbreviation is ambiguous. Give an IANA name, such as 'Europe/London'.");
  }
  try {
    new Intl.DateTimeFormat('en', { timeZone });
  } catch {
    throw new Error("The time zone is unknown. Give an IANA name, such as 'Europe/London'.");
  }
}

/** Refuses the expressions of other dialects that would run here at other times than they do there. */
function checkDialect(fields: string[], hasSeconds: boolean): void {
  const misplaced = fields.some((field, n) => field.includes('?') && n !== DAY_OF_MONTH && n !== DAY_OF_WEEK);
  if (misplaced || fields.some((field) => /^(cron|rate)\(/.test(field))) {
    throw new Error(
      "It looks like AWS's dialect, whose sixth field is the year. Here six fields start with seconds. Leave out the year, write * for ?, and name the days of the week, as in '0 12 * * MON-FRI'.",
    );
  }
  if (hasSeconds && fields[DAY_OF_MONTH] === '?' && /(^|[,-])\d/.test(fields[DAY_OF_WEEK]!)) {
    throw new Error("Quartz counts Sunday as 1, and cron as 0. Name the days of the week, as in 'MON-FRI'.");
  }
}

/** Splits a range that wraps around, such as FRI-MON or 22-2, into the two ranges that Croner can read. */
function unwrapped(range: string, { first, last, names = [] }: Field): string {
  const numberOf = (text = ''): number =>
    names.includes(text.toLowerCase()) ? first + names.indexOf(text.toLowerCase()) : Number(text);
  const [, from, to] = /^(\w+)-(\w+)$/.exec(range) ?? [];
  return numberOf(from) > numberOf(to) ? `${numberOf(from)}-${last},${first}-${numberOf(to)}` : range;
}

/** An expression's fields as Croner reads them, with seconds first. A nickname such as `@daily` is one field. */
function fieldsOf(cron: string): string[] {
  if (cron.length > LONGEST_TEXT) throw new Error('It is too long.');
  // Croner would read a date as a single run.
  if (cron.includes(':')) throw new Error("Expected five fields, as in '30 9 * * *' for 09:30 each day.");
  const written = cron.trim().split(/\s+/);
  const fields = written.length === 5 ? ['0', ...written] : written;
  checkDialect(fields, written.length > 5);
  return fields.map((field, n) =>
    n < FIELDS.length ? field.replace(/[^,]+/g, (range) => unwrapped(range, FIELDS[n]!)) : field,
  );
}

const zoned = (time: number, timeZone: string): Temporal.ZonedDateTime =>
  Temporal.Instant.fromEpochMilliseconds(time).toZonedDateTimeISO(timeZone);

/** When a zone's clocks first show a local time, or jump past it. `local` is that time, written as if it were UTC. */
function firstReached(local: number, timeZone: string): number {
  const wanted = zoned(local, 'UTC').toPlainDateTime();
  const earlier = wanted.toZonedDateTime(timeZone, { disambiguation: 'earlier' });
  const skipped = !earlier.toPlainDateTime().equals(wanted);
  return (skipped ? earlier.getTimeZoneTransition('next')! : earlier).epochMilliseconds;
}

function slotsFrom(pattern: Cron): Slots {
  if (!pattern.nextRun()) throw new Error('It does not recur.');
  return (time) => pattern.nextRun(new Date(time))?.getTime() ?? Number.POSITIVE_INFINITY;
}

/**
 * Reads a cron expression, or throws an error that gives the reason. A local time that daylight saving skips runs at
 * the change, and one that it repeats runs once. An expression for every hour keeps its pace through both.
 */
export function slotsOf(cron: string, timeZone: string): Slots {
  checkZone(timeZone);
  const fields = fieldsOf(cron);
  const expression = fields.join(' ');
  if (/^(\*(\/1)?|@hourly)$/i.test(fields[HOUR] ?? expression)) {
    return slotsFrom(new Cron(expression, { timezone: timeZone, sloppyRanges: true }));
  }
  // Croner applies the rule only to some forms of expression, so it is asked for local times, and they are placed here.
  const localAfter = slotsFrom(new Cron(expression, { utcOffset: 0, sloppyRanges: true }));
  return (time) => {
    let local = localAfter(time + zoned(Math.floor(time), timeZone).offsetNanoseconds / 1e6);
    for (; local !== Number.POSITIVE_INFINITY; local = localAfter(local)) {
      const slot = firstReached(local, timeZone);
      if (slot > time) return slot;
    }
    return local;
  };
}
