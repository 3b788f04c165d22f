import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { snippetsOf } from '../support/snippets';
import { root, SDKS, typecheck } from './typecheck';

const pages = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  'examples/next-chat/README.md',
  ...readdirSync(join(root, 'docs')).flatMap((file) => (file.endsWith('.md') ? `docs/${file}` : [])),
];
const read = (page) => readFileSync(join(root, page), 'utf8');

/** The app with Vite has files of its own under the names of Getting started. */
const APPS = {
  'Next.js': [...pages.filter((page) => page !== 'docs/vite.md'), 'docs/getting-started.md'],
  Vite: ['docs/getting-started.md', 'docs/vite.md'],
};
const NEXT_ONLY = /^(app\/|next\.config)/;

/** Writes each snippet where its first line says. Where several pages name one file, that of the last goes there. */
function writeSnippets(app) {
  const folder = join(root, 'test/.snippets');
  rmSync(folder, { recursive: true, force: true });
  const files = new Map();
  for (const page of APPS[app]) {
    for (const [index, { language, code, file }] of snippetsOf(page).entries()) {
      const path = file ?? `${page}.${index}.${language}`;
      if (/^tsx?$/.test(language) && files.get(path) !== code && !(app === 'Vite' && NEXT_ONLY.test(path))) {
        files.set(`replaced/${files.size}.tsx`, files.get(path) ?? '').set(path, code);
      }
    }
  }
  // The one edit that a guide asks for in words.
  const typed = "GenkitUIMessage<typeof tools, unknown, import('./chart').DataParts>";
  if (files.has('lib/chart.ts')) {
    files.set('lib/tools.ts', files.get('lib/tools.ts').replace('GenkitUIMessage<typeof tools>', typed));
  }
  return [...files]
    .filter(([, code]) => code)
    .map(([path, code]) => {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), code);
      return join(folder, path);
    });
}

test.each(Object.entries(SDKS))('every snippet compiles on %s', (_, paths) => {
  const app = { '@/components/ai-elements/*': ['./test/types/ai-elements'], '@/*': ['./test/.snippets/*'] };
  for (const name of Object.keys(APPS)) {
    const files = writeSnippets(name);
    expect(files.length).toBeGreaterThan(10);
    expect(typecheck(files, { ...paths, ...app })).toBe('');
  }
});

test('the API reference has every public name', () => {
  const entries = ['index', 'client', 'server', 'postgres', 'react'].map((name) => join(root, `dist/${name}.d.ts`));
  const program = ts.createProgram(entries, { noResolve: true, noLib: true, types: [] });
  const checker = program.getTypeChecker();
  const names = entries.flatMap((entry) =>
    checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry))).map(({ name }) => name),
  );
  expect(names).toContain('WritablePart');
  expect(names.filter((name) => !new RegExp(`\`${name}\\b`).test(read('docs/api.md')))).toEqual([]);
});

test.each(pages)('the links of %s lead somewhere', (page) => {
  const anchorsOf = (text) =>
    [...text.matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].filter(([, path, anchor]) => {
    const target = path ? join(dirname(page), path) : page;
    return !existsSync(join(root, target)) || (anchor && !anchorsOf(read(target)).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
