import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { root, SDKS, typecheck } from './typecheck';

const pages = [
  'README.md',
  'CONTRIBUTING.md',
  'examples/next-chat/README.md',
  ...readdirSync(join(root, 'docs')).flatMap((file) => (file.endsWith('.md') ? `docs/${file}` : [])),
];
const read = (page) => readFileSync(join(root, page), 'utf8');

/** Writes each snippet where its first line says, or under the name of its page. */
function writeSnippets() {
  const folder = join(root, 'test/.snippets');
  rmSync(folder, { recursive: true, force: true });
  return pages.flatMap((page) =>
    [...read(page).matchAll(/^```(tsx?)\n(.*?)^```/gms)].map(([, extension, code], index) => {
      const file = join(folder, /^\/\/ (\S+\.tsx?)\n/.exec(code)?.[1] ?? `${page}.${index}.${extension}`);
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, code);
      return file;
    }),
  );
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
