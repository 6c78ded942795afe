import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { email } from 'postrider/email';
import { Mailbox } from 'postrider/testing';
import { expect, test } from 'vitest';
import { folderWith } from '../cli/command.js';
import { attempt, deliveryOf } from './attempts.js';

const basics = { from: 'shop@example.com', to: 'customer@example.com' };
const FILES = {
  'layouts/shop.liquid': "<body>{% block content %}{% endblock %}{% render './footer' %}</body>",
  'layouts/footer.liquid': '<i>{{ tenant }}</i>',
  'button.liquid': '<a href="{{ url }}">Go</a>',
  'welcome.html':
    "{% layout 'layouts/shop' %}{% block content %}{{ data.name }}{% render 'button', url: data.link %}{% endblock %}",
  'welcome.txt': '\ufeffDear {{ data.name }},\r\nWelcome',
  'logo.png': Buffer.from([255, 0]),
};

/** A folder of templates, with a file beside it that none may read. */
function templatesWith(more = {}): string {
  const folder = join(folderWith({ 'private.txt': 'canary' }), 'mail');
  for (const [name, content] of Object.entries({ ...FILES, ...more })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

test('files have layouts and partials, which escape as their field does', async () => {
  const smtp = new Mailbox();
  const handler = email({ smtp, ...basics, templates: templatesWith(), html: './welcome.html', text: 'welcome.txt' });
  await handler(deliveryOf({ name: 'A & B', link: '"x' }, { tenant: '<north>' }));
  expect(smtp.messages[0]).toMatchObject({
    html: '<body>A &amp; B<a href="&#34;x">Go</a><i>&lt;north&gt;</i></body>',
    text: 'Dear A & B,\nWelcome',
  });
});

test('the data can choose a file in the folder, and none outside it', async () => {
  const [smtp, templates] = [new Mailbox(), templatesWith({ 'fr.liquid': 'Bonjour' })];
  const handler = email({ smtp, ...basics, templates, text: '{% include data %}' });
  for (const name of ['../private.txt', join(templates, '../private.txt'), 'constructor']) {
    expect(await attempt(handler, deliveryOf(name))).toMatch(/has no file/);
  }
  await handler(deliveryOf('fr'));
  expect(smtp.messages).toMatchObject([{ text: 'Bonjour' }]);
});

test.each([
  [{}, { html: 'welcom.html' }, /Unknown file "welcom.html". Did you mean "welcome.html"/],
  [{}, { html: '../private.txt' }, /Unknown file/],
  [{}, { html: "{% render '../private.txt' %}" }, /at html: .*has no file/],
  [{ 'welcome.html': "{% layout 'absent' %}" }, {}, /has no file "absent"/],
  [{ 'layouts/footer.liquid': '{{ name }}' }, {}, /Unknown variable "name"/],
  [{ 'welcome.html': "{% layout 'layouts/shop' %}{% block content %}{{ name }}{% endblock %}" }, {}, /"name"/],
  [{ 'unused.liquid': '\n{% if x %}' }, {}, /not closed, file:unused.liquid, line:2/],
  [{ 'old.txt': Buffer.from('é', 'latin1') }, {}, /old.txt is not UTF-8/],
  [{}, { templates: 'no-such-folder' }, /at templates: .*no-such-folder/],
])('start-up refuses the files %j with %j', (files, options, message) => {
  const given = { smtp: new Mailbox(), ...basics, templates: templatesWith(files), html: 'welcome.html', ...options };
  expect(() => email(given)).toThrow(message);
});

test('a link must stay within the folder', () => {
  const templates = templatesWith();
  const start = () => email({ smtp: new Mailbox(), ...basics, templates, text: 'inner.txt' });
  symlinkSync('welcome.txt', join(templates, 'inner.txt'));
  expect(start).not.toThrow();
  symlinkSync('../private.txt', join(templates, 'outer.txt'));
  expect(start).toThrow(/outer.txt is a link that leads out/);
});
