// `npm run bench` runs every part, and `npm run bench -- server` only the named ones.
import { spawnSync } from 'node:child_process';
import { cpus } from 'node:os';
import { join } from 'node:path';

const named = process.argv.slice(2);
console.log(`Node.js ${process.version}, ${cpus().length} x ${cpus()[0].model}`);
// Each part gets a process of its own, so that none inherits another's heap or `fetch`.
for (const part of named.length > 0 ? named : ['core', 'server', 'turns', 'postgres', 'long']) {
  const { status } = spawnSync(process.execPath, ['--expose-gc', join(import.meta.dirname, `${part}.mjs`)], {
    stdio: 'inherit',
  });
  process.exitCode ||= status ?? 1;
}
