import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';

/** Release 0.2.0. */
const COMMIT = '50e0e9a';
const root = fileURLToPath(new URL('../..', import.meta.url));
let loaded;

/** All that the last release's entries export, built from the repository's history. */
export function lastRelease() {
  if (loaded) {
    return loaded;
  }
  const folder = mkdtempSync(join(tmpdir(), 'chat-release-'));
  try {
    const archive = execFileSync('git', ['archive', COMMIT, 'src'], { cwd: root, maxBuffer: 1 << 24 });
    execFileSync('tar', ['-x'], { cwd: folder, input: archive });
    symlinkSync(join(root, 'node_modules'), join(folder, 'node_modules'));
    const contents = ['client', 'server', 'postgres'].map((entry) => `export * from './src/${entry}';`).join('');
    const outfile = join(folder, 'release.cjs');
    buildSync({
      stdin: { contents, resolveDir: folder },
      outfile,
      bundle: true,
      platform: 'node',
      packages: 'external',
    });
    loaded = createRequire(outfile)(outfile);
    return loaded;
  } finally {
    rmSync(folder, { recursive: true });
  }
}
