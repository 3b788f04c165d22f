import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('../..', import.meta.url));

export function snippetsOf(page) {
  const text = readFileSync(join(root, page), 'utf8');
  return [...text.matchAll(/^```(\w+)\n(.*?)^```/gms)].map(([, language, code]) => {
    const file = /^(?:\/\/|<!--) (\S+\.(?:tsx?|json|html))( -->)?\n/.exec(code)?.[1];
    return { language, code, file };
  });
}

/**
 * Runs code that imports the snippets of a page of the manual, each as `@/` and the file that its first line names.
 * `given` holds the exports of the other `@/` modules that those import.
 */
export async function importFromDocs(page, contents, given = {}, esbuildOptions = {}) {
  const id = crypto.randomUUID();
  globalThis.givenToSnippets = { ...globalThis.givenToSnippets, [id]: given };
  function load({ path }) {
    const snippet = snippetsOf(page).find(({ file }) => `@/${file?.replace(/\.tsx?$/, '')}` === path);
    const standIn = () =>
      `export const { ${Object.keys(given[path])} } = globalThis.givenToSnippets['${id}']['${path}']`;
    return { contents: path in given ? standIn() : snippet.code, loader: 'tsx', resolveDir: root };
  }
  function setup(builder) {
    builder.onResolve({ filter: /^@\// }, ({ path }) => ({ path, namespace: 'docs' }));
    builder.onLoad({ filter: /./, namespace: 'docs' }, load);
  }
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: root },
    ...{ bundle: true, write: false, format: 'esm', jsx: 'automatic', packages: 'external', tsconfigRaw: {} },
    ...esbuildOptions,
    plugins: [{ name: 'docs', setup }, ...(esbuildOptions.plugins ?? [])],
  });
  // Inside the project, so that its imports resolve as a test's do.
  const folder = join(root, 'test/.recipes');
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `${id}.js`), outputFiles[0].text);
  return import(join(folder, `${id}.js`)).finally(() => rmSync(join(folder, `${id}.js`)));
}
