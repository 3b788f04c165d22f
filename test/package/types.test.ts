import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root, SDKS, typecheck } from './typecheck';

test.each(Object.entries(SDKS))('the type tests hold on %s', (_, paths) => {
  expect(typecheck([join(root, 'test/types/ui-message.test-d.ts')], paths)).toBe('');
});
