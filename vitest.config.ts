import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

const ON_POSTGRES = ['test/postgres/**/*.test.ts', 'test/one-conversation/{postgres,bad-network}.test.ts'];
const ON_EACH_SDK = { include: ['test/**/*.test.ts'], exclude: ['test/{package,e2e,.snippets}/**', ...ON_POSTGRES] };

/** Tests on the source, with `ai` and `@ai-sdk/react` standing for the named installs. */
function onSource(name: string, [ai, react]: string[], files: object) {
  return {
    resolve: {
      alias: [
        { find: /^ai$/, replacement: ai },
        { find: /^@ai-sdk\/react$/, replacement: react },
        { find: /^genkit-chat-transport$/, replacement: path('src/index.ts') },
        { find: /^genkit-chat-transport\/(\w+)$/, replacement: path('src/$1.ts') },
      ],
    },
    test: { name, env: { SDK: name }, testTimeout: 30_000, isolate: false, ...files },
  };
}

export default defineConfig({
  test: {
    projects: [
      onSource('ai6-oldest', ['ai6-oldest', '@ai-sdk/react'], ON_EACH_SDK),
      onSource('ai6', ['ai', '@ai-sdk/react'], ON_EACH_SDK),
      onSource('ai7', ['ai7', 'ai7-react'], ON_EACH_SDK),
      onSource('postgres', ['ai', '@ai-sdk/react'], { include: ON_POSTGRES }),
      { test: { name: 'package', include: ['test/package/*.test.ts'], testTimeout: 180_000 } },
      { test: { name: 'e2e', include: ['test/e2e/*.test.ts'], testTimeout: 60_000, hookTimeout: 120_000 } },
    ],
  },
});
