import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root, SDKS, typecheck } from './typecheck';

const folder = join(root, 'test/types');
const files = readdirSync(folder)
  .filter((name) => name.endsWith('.test-d.ts'))
  .map((name) => join(folder, name));

test.each(Object.entries(SDKS))('the type tests hold on %s', (_, paths) => {
  expect(typecheck(files, paths)).toBe('');
});
