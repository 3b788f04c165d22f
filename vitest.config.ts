import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

const ON_POSTGRES = ['test/postgres/**/*.test.ts', 'test/one-conversation/{postgres,bad-network}.test.ts'];
const ON_SERVER = ['test/server/**/*.test.ts', 'test/one-conversation/{chat-server,picky-provider}.test.ts'];
const ON_CLIENT = {
  include: ['test/**/*.test.ts'],
  exclude: ['test/{package,e2e,.snippets}/**', ...ON_POSTGRES, ...ON_SERVER],
};
const SDKS = {
  'ai6-oldest': ['ai6-oldest', '@ai-sdk/react'],
  ai6: ['ai', '@ai-sdk/react'],
  ai7: ['ai7', 'ai7-react'],
};

/** Tests on the source, with `ai` and `@ai-sdk/react` standing for the named installs. */
function onSource(name: string, sdk: string, files: object) {
  const [ai, react] = SDKS[sdk];
  return {
    resolve: {
      alias: [
        { find: /^ai$/, replacement: ai },
        { find: /^@ai-sdk\/react$/, replacement: react },
        { find: /^genkit-chat-transport$/, replacement: path('src/index.ts') },
        { find: /^genkit-chat-transport\/(\w+)$/, replacement: path('src/$1.ts') },
      ],
    },
    test: { name, env: { SDK: sdk }, testTimeout: 30_000, isolate: false, ...files },
  };
}

export default defineConfig({
  test: {
    // Many tests wait for a timer or a socket, so no core is left spare.
    maxWorkers: '100%',
    projects: [
      ...Object.keys(SDKS).flatMap((sdk) => [
        onSource(`client-${sdk}`, sdk, ON_CLIENT),
        onSource(`server-${sdk}`, sdk, { include: ON_SERVER }),
      ]),
      onSource('postgres', 'ai6', { include: ON_POSTGRES }),
      { test: { name: 'package', include: ['test/package/*.test.ts'], testTimeout: 180_000 } },
      { test: { name: 'e2e', include: ['test/e2e/*.test.ts'], testTimeout: 60_000, hookTimeout: 120_000 } },
    ],
  },
});
