import fc from 'fast-check';
import { expect, test } from 'vitest';
import { slotsOf } from '../../src/policy/cron.js';

const [QUARTER, HOUR, DAY] = [900_000, 3_600_000, 86_400_000];

function slots(cron: string, timeZone: string, from: string, count: number): string[] {
  const after = slotsOf(cron, timeZone);
  let time = Date.parse(from);
  return Array.from({ length: count }, () => {
    time = after(time);
    return new Date(time).toISOString().slice(5, 16);
  });
}

test.each([
  ['0 2,14 * * *', '2030-03-10T00:00Z', ['03-10T07:00', '03-10T18:00', '03-11T06:00']],
  ['30 1,13 * * *', '2030-11-03T00:00Z', ['11-03T05:30', '11-03T18:30', '11-04T06:30']],
  ['0 1-3 * * *', '2030-03-10T00:00Z', ['03-10T06:00', '03-10T07:00', '03-11T05:00']],
  ['*/30 1 * * *', '2030-11-03T00:00Z', ['11-03T05:00', '11-03T05:30', '11-04T06:00']],
  ['0 */2 * * *', '2030-03-10T04:00Z', ['03-10T05:00', '03-10T07:00', '03-10T08:00']],
  ['@hourly', '2030-11-03T04:30Z', ['11-03T05:00', '11-03T06:00', '11-03T07:00']],
])('%s keeps the rule of daylight saving in New York', (cron, from, expected) => {
  expect(slots(cron, 'America/New_York', from, 3)).toEqual(expected);
});

test('in any zone, around any change, each local time runs once, as soon as the clocks have reached it', () => {
  // Between them: changes at midnight, of half an hour, of two hours, a month apart, and of a whole day.
  const years = [
    ...['America/New_York', 'Europe/London', 'Australia/Lord_Howe', 'America/Santiago', 'America/Havana'],
    ...['Africa/Casablanca', 'Antarctica/Troll', 'Pacific/Chatham', 'Asia/Beirut', 'America/Nuuk'],
  ].map((zone): [string, number] => [zone, 2030]);
  const changes = [...years, ['Pacific/Apia', 2011] as const].flatMap(([timeZone, year]) => {
    const format = new Intl.DateTimeFormat('sv', { timeZone, dateStyle: 'short', timeStyle: 'short' });
    const local = (time: number) => Date.parse(`${format.format(time).replace(' ', 'T')}Z`);
    const days = Array.from({ length: 365 }, (_, n) => Date.UTC(year, 0, 1 + n));
    return days.filter((day) => local(day + DAY) - local(day) !== DAY).map((day) => ({ timeZone, local, day }));
  });
  const hours = fc.oneof(fc.constant([]), fc.uniqueArray(fc.constantFrom(0, 1, 2, 3, 4, 13, 22, 23), { minLength: 1 }));
  const minutes = fc.uniqueArray(fc.constantFrom(0, 15, 30, 45), { minLength: 1 });
  const property = fc.property(fc.constantFrom(...changes), hours, minutes, fc.nat(3 * DAY), (change, hs, ms, skip) => {
    const { timeZone, local, day } = change;
    const matches = (time: number) =>
      ms.includes((time % HOUR) / 60_000) && (hs.length === 0 || hs.includes(Math.floor((time % DAY) / HOUR)));
    const [start, end] = [day - DAY, day + 2 * DAY];
    const expected = [];
    for (let time = start + QUARTER, reached = local(start); time <= end; time += QUARTER) {
      const now = local(time);
      let due = false;
      for (; reached < now; reached += QUARTER) due ||= matches(reached + QUARTER);
      if (hs.length === 0 ? matches(now) : due) expected.push(time);
    }
    const after = slotsOf(`${ms} ${hs.join() || '*'} * * *`, timeZone);
    const found = [];
    for (let time = after(start); time <= end; time = after(time)) found.push(time);
    expect(found).toEqual(expected);
    // A process that starts at any moment agrees.
    expect(after(start + skip)).toBe(expected.find((time) => time > start + skip) ?? after(end));
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});

test.each([
  ['0/15 * * * *', ['01-01T00:15', '01-01T00:30', '01-01T00:45', '01-01T01:00', '01-01T01:15']],
  ['0 9 * * FRI-MON', ['01-04T09:00', '01-05T09:00', '01-06T09:00', '01-07T09:00', '01-11T09:00']],
  ['0 9 * * 6-1,wed', ['01-02T09:00', '01-05T09:00', '01-06T09:00', '01-07T09:00', '01-09T09:00']],
  ['0 23-1 * * *', ['01-01T01:00', '01-01T23:00', '01-02T00:00', '01-02T01:00', '01-02T23:00']],
  ['0 0 2 NOV-FEB *', ['01-02T00:00', '02-02T00:00', '11-02T00:00', '12-02T00:00', '01-02T00:00']],
  [' 0\t0 12 ? * SAT-SUN\r', ['01-05T12:00', '01-06T12:00', '01-12T12:00', '01-13T12:00', '01-19T12:00']],
])('%j is read as it is meant', (cron, expected) => {
  expect(slots(cron, 'UTC', '2030-01-01T00:00Z', 5)).toEqual(expected);
});

test.each([
  ['0 12 * * ? *', 'UTC', 'AWS'],
  ['0 10 ? * 2 *', 'UTC', 'AWS'],
  ['cron(0 12 * * ? *)', 'UTC', 'AWS'],
  ['0 0 12 ? * 2', 'UTC', 'Quartz'],
  ['09:30', 'UTC', 'five fields'],
  ['0 0 30 2 *', 'UTC', 'does not recur'],
  ...['BST', 'ist', 'CST', 'EST', 'PDT', 'AEST'].map((zone) => ['0 9 * * *', zone, 'abbreviation']),
  ['0 9 * * *', 'London', 'unknown'],
])('%j in %s is refused', (cron, timeZone, words) => expect(() => slotsOf(cron, timeZone)).toThrow(words));
