import { rmSync } from 'node:fs';
import { defineConfig } from 'tsup';

// The two builds run side by side, so neither may clean up after the other.
rmSync('dist', { recursive: true, force: true });

const entry = ['src/index.ts', 'src/client.ts'];

export default defineConfig([
  {
    format: 'esm',
    // A chunk for each module lets a bundler drop the unused ones together with their dependencies.
    entry: ['src/**/*.ts'],
    dts: { entry },
    esbuildOptions(options) {
      options.chunkNames = 'chunks/[hash]';
    },
  },
  { format: 'cjs', entry, dts: true },
]);
