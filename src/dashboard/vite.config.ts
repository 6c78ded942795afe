import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { defineConfig, type Plugin } from 'vite';

const read = (path: string): string => readFileSync(new URL(path, import.meta.url), 'utf8');
const allowed = (text: string): string => `'sha256-${hash('sha256', text, 'base64')}'`;

/** The two pages, by the name of their build: each one's folder, the module that holds it, and the libraries in it. */
const PAGES: Record<string, { folder: string; module: string; libraries: string[] }> = {
  client: { folder: '.', module: 'dashboard-page.js', libraries: ['preact', 'uplot'] },
  portal: { folder: 'portal', module: 'portal-page.js', libraries: ['preact'] },
};

/** Folds the script and the styles into one page, and writes that as a module which src/http/pages.ts serves. */
const onePage: Plugin = {
  name: 'one-page',
  enforce: 'post',
  generateBundle(_, bundle) {
    const { folder, module, libraries } = PAGES[this.environment.name]!;
    const outputs = Object.values(bundle);
    const script = outputs.map((one) => (one.type === 'chunk' ? one.code : '')).join('');
    const styles = outputs.map((one) => (one.type === 'asset' ? one.source : '')).join('');
    if (/<\/script|<!--/i.test(script)) this.error('The script holds text that would end its element.');
    const licences = libraries.map((name) => `${name}\n${read(`../../node_modules/${name}/LICENSE`)}`);
    const inside = `<!--\n${licences.join('\n')}--><style>${styles}</style><script type="module">${script}</script>`;
    const html = read(`${folder}/page.html`).replace('</head>', (end) => inside + end);
    const policy = [
      "default-src 'none'",
      `script-src ${allowed(script)}`,
      `style-src ${allowed(styles)}`,
      "connect-src 'self'",
      'img-src data:',
      "base-uri 'none'",
      "form-action 'none'",
      "frame-ancestors 'none'",
      "require-trusted-types-for 'script'",
    ].join('; ');
    for (const name of Object.keys(bundle)) delete bundle[name];
    const source = `export const html = ${JSON.stringify(html)};\nexport const policy = ${JSON.stringify(policy)};\n`;
    this.emitFile({ type: 'asset', fileName: module, source });
  },
};

export default defineConfig({
  plugins: [onePage],
  logLevel: 'warn',
  build: {
    outDir: '../../dist/http',
    emptyOutDir: false,
    cssCodeSplit: false,
    modulePreload: false,
  },
  builder: {},
  environments: Object.fromEntries(
    Object.entries(PAGES).map(([name, { folder }]) => [
      name,
      { consumer: 'client', build: { rolldownOptions: { input: `${folder}/main.tsx` } } },
    ]),
  ),
});
