import { describe, expect, test } from 'vitest';
import { check } from '../../chaos/checker/check.js';
import { recoveries } from '../../chaos/checker/recoveries.js';
import { Specimen } from './specimen.js';

const DELIVERED = 'every committed message is delivered';
const EXPLAINED = 'every duplicate has its fault';
const ROLLED_BACK = 'nothing comes from a rolled-back transaction';
const ON_TIME = 'nothing is early';
const ONCE = 'effects happen exactly once';
const IN_ORDER = 'each key keeps its order';
const ONE_DIGEST = 'no message is in two digests';
const LATEST = 'the latest of each key is delivered';
const ANNOUNCED = 'each group is announced exactly once';
const SECRET = 'no secret is left or misplaced';

const published = (script = {}, options = {}) => new Specimen().publish(0, [{ ref: 'a', ...script }], options);

/** Each case is a name, the evidence, and every property that it breaks. */
function judges(title, cases) {
  describe(title, () => {
    for (const [name, evidence, ...broken] of cases) {
      test(`${broken.length > 0 ? 'finds' : 'accepts'} ${name}`, () => expect(check(evidence).broken).toEqual(broken));
    }
  });
}

const pair = (options) => new Specimen().publish(0, [{ ref: 'a' }, { ref: 'b' }], options);
const code = () => published({ topic: 'code/sent' });

judges('losses', [
  ['a delivered message', published().handle(100, 'a')],
  ['a message that never ran', published(), DELIVERED],
  ['a failure with no retry', published().handle(100, 'a', { outcome: 'failed' }), DELIVERED],
  [
    'a killed attempt with no restart',
    published().handle(100, 'a', { outcome: null }).strike('kill', 'w1', 105),
    DELIVERED,
  ],
  ['a message that missed one of its queues', code().handle(100, 'a'), DELIVERED],
  ['a confirmed commit whose business row is gone', published({}, { row: false }).handle(100, 'a'), DELIVERED],
  ['an unconfirmed commit that left its business row', published({}, { answer: 'unknown', row: true }), DELIVERED],
  ['a killed publisher that left its business row', published({}, { answer: null, row: true }), DELIVERED],
  ['none of an unconfirmed batch', pair({ answer: 'unknown', joined: false })],
  ['half of an unconfirmed batch', pair({ answer: 'unknown', joined: false }).handle(100, 'a'), DELIVERED],
]);

/** Each attempt is on a worker of its own, which is killed under it unless it is the one `spared`. */
function cutShort(times, spared = -1) {
  const specimen = published();
  for (let n = 0; n < times; n++) {
    specimen.handle(20_000 * n, 'a', { worker: `w${n + 3}`, outcome: null });
    if (n !== spared) specimen.strike('kill', `w${n + 3}`, 20_000 * n + 5);
  }
  return specimen;
}

judges('suspects', [
  ['one that is dead after five kills', cutShort(5).bury(100_000, 'a')],
  ['one that is gone after five kills', cutShort(5), DELIVERED],
  ['one that is dead after four kills', cutShort(4).bury(100_000, 'a'), DELIVERED],
  ['one that is dead though its last attempt met no fault', cutShort(5, 4).bury(100_000, 'a'), DELIVERED],
  ['one that lost a lease before it ever started', cutShort(4).strike('kill', 'w9', 1).bury(100_000, 'a')],
  ['one whose last trial was on a new worker', cutShort(5).ready(70_000, 'w7').bury(100_000, 'a'), DELIVERED],
]);

/** Publishes a message of one key for each letter. `digest` then runs some of them together. */
function comments(refs, other = {}) {
  const specimen = new Specimen().publish(
    0,
    [...refs].map((ref) => ({ ref, topic: 'comment/added', key: other[ref] ?? 'k' })),
  );
  return Object.assign(specimen, {
    digest(at, members, options = {}) {
      for (const ref of members) specimen.handle(at, ref, { queue: 'digests', digest: [...members], ...options[ref] });
      return this;
    },
  });
}
const [FAILS, AGAIN] = [{ a: { outcome: 'failed' } }, { a: { attempt: 2 } }];

judges('digests', [
  ['a full one, and one that is due', comments('abcde').digest(10, 'abcd').digest(1000, 'e')],
  ['a retry of a part', comments('ab').digest(1000, 'ab', FAILS).digest(2000, 'a', AGAIN)],
  ['a message in two', comments('abc').digest(1000, 'ab', FAILS).digest(2000, 'ac', AGAIN), ONE_DIGEST],
  ['a message in none', comments('ab').digest(1000, 'a'), DELIVERED],
  ['one of two keys', comments('ab', { b: 'l' }).digest(1000, 'ab'), ONE_DIGEST],
  ['one that is too large', comments('abcde').digest(1000, 'abcde'), ONE_DIGEST],
  ['one that is early', comments('ab').digest(999, 'ab'), ONE_DIGEST],
  ['two of a key at once', comments('ab').digest(1000, 'a').digest(1005, 'b'), IN_ORDER],
]);

const edit = (ref) => [{ ref, topic: 'page/edited', key: 'k' }];
const edits = (second = 100) => new Specimen().publish(0, edit('a')).publish(second, edit('b'));
const index = { queue: 'index' };

judges('debouncing', [
  ['only the latest', edits().handle(500, 'b', index)],
  [
    'a failure that gave way',
    edits(450)
      .handle(400, 'a', { ...index, outcome: 'failed' })
      .handle(900, 'b', index),
  ],
  ['the earlier of two that raced', edits(2).handle(500, 'a', index)],
  ['only the earlier', edits().handle(500, 'a', index), LATEST],
  ['neither', edits(), LATEST],
  ['one that is early', edits().handle(499, 'b', index), LATEST],
  ['the earlier after the latest', edits().handle(500, 'b', index).handle(600, 'a', index), IN_ORDER],
]);

const group = () => new Specimen().publish(0, [{ ref: 'a' }, { ref: 'end', topic: 'batch/ended' }]).handle(100, 'a');
const ending = (counts = {}) => ({
  queue: 'endings',
  ended: { delivered: 1, dead: 0, expired: 0, cancelled: 0, ...counts },
});

judges('groups', [
  ['one announcement', group().handle(200, 'end', ending())],
  ['none', group(), DELIVERED, ANNOUNCED],
  [
    'two',
    group()
      .handle(200, 'end', ending())
      .handle(300, 'end', { ...ending(), id: 'other' }),
    EXPLAINED,
    ANNOUNCED,
  ],
  ['one that is early', group().handle(105, 'end', ending()), ANNOUNCED],
  ['one that counts twice', group().handle(200, 'end', ending({ dead: 1 })), ANNOUNCED],
  ['one with the wrong state', group().handle(200, 'end', ending({ delivered: 0, cancelled: 1 })), ANNOUNCED],
]);

judges('rollbacks', [
  ['a rolled-back message that never ran', published({}, { answer: 'rolled back' })],
  ['a rolled-back message that ran', published({}, { answer: 'rolled back' }).handle(100, 'a'), ROLLED_BACK],
  ['a refused publish that ran', published({}, { answer: 'rolled back', joined: false }).handle(100, 'a'), ROLLED_BACK],
  ['a message that ran without its business row', published({}, { answer: 'unknown' }).handle(100, 'a'), ROLLED_BACK],
  ['a message that nobody published', new Specimen().handle(100, 'a'), ROLLED_BACK],
  ['a message in the wrong queue', published().handle(100, 'a').handle(100, 'a', { queue: 'steps' }), ROLLED_BACK],
]);

/** It runs on w1 from 60,000 to 60,010, and again on w2 at 80,000. */
const twice = (first = {}, second = {}) =>
  published()
    .handle(60_000, 'a', { stored: false, ...first })
    .handle(80_000, 'a', { worker: 'w2', ...second });

judges('duplicates', [
  ['a retry', twice({ outcome: 'failed' }, { attempt: 2 })],
  ['one with no fault', twice(), EXPLAINED],
  ['a failed attempt that was not counted', twice({ outcome: 'failed' }), EXPLAINED],
  ['a retry of a success', twice({}, { attempt: 2 }), EXPLAINED],
  ['one whose worker was killed mid-handler', twice({ outcome: null }).strike('kill', 'w1', 70_000)],
  ['one whose worker was killed before storing', twice().strike('kill', 'w1', 60_012)],
  ['one whose database was down', twice().strike('crash', null, 59_990, 76_000)],
  ['one on a swallowed connection', twice().strike('swallow', 'w1', 55_000)],
  ['one whose fault hit another worker', twice().strike('kill', 'w3', 60_005), EXPLAINED],
  ['one whose fault hit the later worker', twice().strike('cut', 'w2', 60_005, 79_000), EXPLAINED],
  ['one whose fault was over before it began', twice().strike('cut', 'w1', 40_000, 58_000), EXPLAINED],
  ['one whose swallowed connections were long gone', twice().strike('swallow', 'w1', 29_000), EXPLAINED],
  ['one whose fault came after it was stored', twice({ stored: true }).strike('kill', 'w1', 60_020), EXPLAINED],
  ['one whose fault came long after it ended', twice().strike('kill', 'w1', 70_000), EXPLAINED],
  ['one whose fault came after the repeat', twice({ outcome: null }).strike('kill', 'w1', 80_001), EXPLAINED],
  [
    'a third run after one fault',
    twice().strike('kill', 'w1', 60_005).handle(90_000, 'a', { worker: 'w3' }),
    EXPLAINED,
  ],
  ['a message stored twice, fault or not', twice({}, { id: 'copy' }).strike('kill', 'w1', 60_005), EXPLAINED],
  ['a call that a pause froze before its first line', twice({ stored: true }).strike('pause', 'w2', 44_000, 80_000)],
  [
    'a later call of a worker that was paused',
    twice({ stored: true })
      .strike('pause', 'w2', 44_000, 70_000)
      .publish(9, [{ ref: 'b' }])
      .handle(70_000, 'b', { worker: 'w2' }),
    EXPLAINED,
  ],
]);

const reminder = () => published({ topic: 'cart/left', delay: 500 });
const failed = () => published().handle(100, 'a', { outcome: 'failed' });

judges('timing', [
  ['a start at the due time', reminder().handle(1500, 'a', { queue: 'reminders' })],
  ["a start 1 ms before the message's delay is over", published({ delay: 500 }).handle(499, 'a'), ON_TIME],
  ["a start 1 ms before the queue's delay is over", reminder().handle(1499, 'a', { queue: 'reminders' }), ON_TIME],
  ['a retry on time', failed().handle(360, 'a', { attempt: 2 })],
  ['a retry 1 ms early', failed().handle(359, 'a', { attempt: 2 }), ON_TIME],
]);

const payment = (payments, ledger = {}) =>
  Object.assign(published({ topic: 'order/paid' }), { payments })
    .handle(100, 'a')
    .handle(100, 'a', { queue: 'ledger', ...ledger });

judges('effects', [
  ['one', payment(['a'])],
  ['one whose worker died before logging it', payment(['a'], { outcome: null })],
  ['two', payment(['a', 'a']), ONCE],
  ['none', payment([]), ONCE],
  ['one of no payment', payment(['a', 'b']), ONCE],
  [
    'one of a rolled-back payment',
    Object.assign(published({ topic: 'order/paid' }, { answer: 'rolled back' }), { payments: ['a'] }),
    ONCE,
  ],
]);

const step = (ref, key = 'parcel') => ({ ref, topic: 'parcel/moved', key });
const steps = { queue: 'steps' };
const elsewhere = { ...steps, worker: 'w2' };
const inTurn = (key?) => new Specimen().publish(0, [step('a')]).publish(10, [step('b', key)]);
const together = () => new Specimen().publish(0, [step('a')], { takes: 20 }).publish(10, [step('b')]);
const robbed = () =>
  together()
    .handle(100, 'a', { ...steps, outcome: null })
    .strike('kill', 'w1', 105);

judges('order', [
  ['turns kept', inTurn().handle(100, 'a', steps).handle(200, 'b', steps)],
  ['a swap', inTurn().handle(100, 'b', steps).handle(200, 'a', steps), IN_ORDER],
  ['a swap of different keys', inTurn('other').handle(100, 'b', steps).handle(200, 'a', steps)],
  ['a swap of racing publishes', together().handle(100, 'b', steps).handle(200, 'a', steps)],
  [
    'a swap in one batch',
    new Specimen()
      .publish(0, [step('a'), step('b')])
      .handle(100, 'b', steps)
      .handle(200, 'a', steps),
    IN_ORDER,
  ],
  ['an overlap, even of racing publishes', together().handle(100, 'a', steps).handle(105, 'b', elsewhere), IN_ORDER],
  ['an overlap with a killed attempt', robbed().handle(16_000, 'b', elsewhere).handle(17_000, 'a', elsewhere)],
  [
    'a retry that was overtaken',
    inTurn()
      .handle(100, 'a', { ...steps, outcome: 'failed' })
      .handle(200, 'b', steps)
      .handle(400, 'a', { ...steps, attempt: 2 }),
    IN_ORDER,
  ],
  [
    'a duplicate that came after its successor',
    inTurn()
      .handle(100, 'a', steps)
      .strike('kill', 'w1', 111)
      .handle(200, 'b', elsewhere)
      .handle(16_000, 'a', elsewhere),
    IN_ORDER,
  ],
]);

const coded = (codes, mail?) =>
  code().handle(100, 'a', { queue: 'codes', secret: codes }).handle(100, 'a', { secret: mail });

judges('secrets', [
  ['one that reached only its queue', coded('own')],
  ['one that was left behind', Object.assign(coded('own'), { leaks: ['shop.db-wal'] }), SECRET],
  ['one that reached another queue', coded('own', 'own'), SECRET],
  ["another message's", coded('other'), SECRET],
  ['one that was erased too soon', coded(undefined), SECRET],
]);

judges('processes', [
  ['one that died', Object.assign(new Specimen(), { casualties: ['w1 ended'] }), 'no process dies or hangs by itself'],
]);

test('recovery times are read from the journals', () => {
  const evidence = twice({ outcome: null })
    .strike('kill', 'w1', 62_000)
    .strike('crash', null, 70_000, 79_000)
    .publish(10, [{ ref: 'b' }])
    .strike('swallow', 'w3', 100_000)
    .handle(117_000, 'b', { worker: 'w3' });
  expect(Object.values(recoveries(check(evidence)))).toEqual([
    [{ took: 18_000, disturbed: true }],
    [{ took: 17_015, disturbed: false }],
    [{ took: 1015, disturbed: false }],
  ]);
});
