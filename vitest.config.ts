import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

/** The same tests, with `ai` and `@ai-sdk/react` standing for the named installs. */
function onSdk(name: string, ai: string, react: string) {
  return {
    resolve: {
      alias: [
        { find: /^ai$/, replacement: ai },
        { find: /^@ai-sdk\/react$/, replacement: react },
        { find: /^genkit-chat-transport$/, replacement: path('src/index.ts') },
        { find: /^genkit-chat-transport\/(\w+)$/, replacement: path('src/$1.ts') },
      ],
    },
    test: {
      name,
      include: ['test/**/*.test.ts'],
      exclude: ['test/{package,e2e}/**'],
      env: { SDK: name },
      testTimeout: 20_000,
      isolate: false,
    },
  };
}

export default defineConfig({
  test: {
    projects: [
      onSdk('ai6-oldest', 'ai6-oldest', '@ai-sdk/react'),
      onSdk('ai6', 'ai', '@ai-sdk/react'),
      onSdk('ai7', 'ai7', 'ai7-react'),
      { test: { name: 'package', include: ['test/package/*.test.ts'], testTimeout: 180_000 } },
      { test: { name: 'e2e', include: ['test/e2e/*.test.ts'], testTimeout: 60_000, hookTimeout: 120_000 } },
    ],
  },
});
