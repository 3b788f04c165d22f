import fc from 'fast-check';
import { GenkitChatError } from 'genkit-chat-transport/client';
import { expect } from 'vitest';

const JUNK = [undefined, null, true, 0, -1, 1e9, '', 'junk', '{', 'tool', 'user', [], [null], [[]], {}, { v: 1 }];

function* pathsIn(value) {
  yield [];
  for (const [key, inner] of typeof value === 'object' && value ? Object.entries(value) : []) {
    for (const path of pathsIn(inner)) {
      yield [key, ...path];
    }
  }
}

function replaced(value, [key, ...rest], junk) {
  if (key === undefined) {
    return junk;
  }
  if (typeof value !== 'object' || !value) {
    return value;
  }
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [key]: replaced(value[key], rest, junk) });
}

/** Copies of `value` with junk in up to three places, at any depth. */
export function damaged(value) {
  const change = fc.tuple(fc.constantFrom(...[...pathsIn(value)].slice(1)), fc.constantFrom(...JUNK));
  return fc
    .array(fc.noBias(change), { minLength: 1, maxLength: 3 })
    .map((changes) => changes.reduce((current, [path, junk]) => replaced(current, path, junk), value));
}

/** No error is fine. So is one of ours, unless it only wraps an exception. */
export function expectNoRawError(error) {
  if (error) {
    expect(error).toBeInstanceOf(GenkitChatError);
    expect(error.status === 'UNKNOWN' ? error.cause : undefined).toBeUndefined();
  }
}
