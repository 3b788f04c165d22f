import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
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

/** Writes each snippet where its first line says. Where several pages name one file, that of Getting started goes there. */
function writeSnippets() {
  const folder = join(root, 'test/.snippets');
  rmSync(folder, { recursive: true, force: true });
  const files = new Map();
  for (const page of [...pages, 'docs/getting-started.md']) {
    for (const [index, { language, code, file }] of snippetsOf(page).entries()) {
      const path = file ?? `${page}.${index}.${language}`;
      if (/^tsx?$/.test(language) && files.get(path) !== code) {
        files.set(`replaced/${files.size}.tsx`, files.get(path) ?? '').set(path, code);
      }
    }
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
  const files = writeSnippets();
  expect(files.length).toBeGreaterThan(10);
  const app = { '@/components/ai-elements/*': ['./test/types/ai-elements'], '@/*': ['./test/.snippets/*'] };
  expect(typecheck(files, { ...paths, ...app })).toBe('');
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
