import { rmSync } from 'node:fs';
import { defineConfig } from 'tsup';

// The two builds run side by side, so neither may clean up after the other.
rmSync('dist', { recursive: true, force: true });

const entry = ['index', 'client', 'server', 'postgres', 'react'].map((name) => `src/${name}.ts`);

export default defineConfig([
  {
    format: 'esm',
    // One file for each module lets a bundler drop the unused ones together with their dependencies.
    entry: ['src/**/*.ts'],
    splitting: false,
    dts: { entry },
    esbuildPlugins: [
      {
        name: 'keep-modules-apart',
        setup(build) {
          build.onResolve({ filter: /^\./ }, ({ path, importer }) =>
            importer ? { path: `${path}.js`, external: true } : undefined,
          );
        },
      },
    ],
  },
  // These two are only published as ES modules.
  { format: 'cjs', entry, dts: true, noExternal: ['file-type', '@exodus/bytes'] },
]);
