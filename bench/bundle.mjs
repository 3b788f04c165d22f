import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';

/** What an app's browser bundle gains from these imports of the built package. */
export async function bundle(names, entry) {
  const { outputFiles } = await build({
    stdin: { contents: `export ${names} from '${entry}'`, resolveDir: import.meta.dirname },
    bundle: true,
    minify: true,
    format: 'esm',
    platform: 'browser',
    write: false,
  });
  return { code: outputFiles[0].text, kilobytes: gzipSync(outputFiles[0].contents).length / 1000 };
}
