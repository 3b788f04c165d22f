import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import { describe, expect, test } from 'vitest';
import { viaJson } from '../support/agent';
import { chunksOf, send, transportTo } from '../support/chat';
import { fetchOf, patchFrame, resultFrame } from '../support/http';

describe('custom state', () => {
  async function statesAfter(...patches) {
    const fetch = fetchOf([...patches.map((patch) => patchFrame(...patch)), resultFrame()]);
    const chunks = await chunksOf(send(transportTo({ url: '/agent' }, { fetch })));
    return chunks.flatMap((chunk) => (chunk.type === 'data-custom' ? [chunk.data] : (chunk.errorText ?? [])));
  }
  const replaceAll = (value) => [{ op: 'replace', path: '', value }];

  test('follows any patch of fast-json-patch, and leaves earlier values alone', async () => {
    const key = fc.constantFrom('a', 'b', '', 'a/b', '~1', '0', 'toString');
    const state = fc.object({ key, values: [fc.nat(3), fc.constant(null)], maxDepth: 3 }).map(viaJson);
    await fc.assert(
      fc.asyncProperty(fc.array(state, { minLength: 2, maxLength: 5 }), async (states) => {
        const patches = states.map((next, index) =>
          index ? jsonPatch.compare(states[index - 1], next) : replaceAll(next),
        );
        expect(await statesAfter(...patches)).toEqual(states);
      }),
      { seed: 1 },
    );
  });

  test('moves, copies and appends as fast-json-patch does, and shares what did not change', async () => {
    const start = { list: [{ n: 0 }, { n: 1 }, { n: 2 }], still: { big: true } };
    const patch = [
      { op: 'move', from: '/list/0', path: '/list/1/moved' },
      { op: 'copy', from: '/list/1', path: '/copy' },
      { op: 'replace', path: '/copy/moved/n', value: 9 },
      { op: 'add', path: '/list/-', value: 3 },
      { op: 'add', path: '/list/0', value: -1 },
    ];
    const [before, after] = await statesAfter(replaceAll(start), patch);
    expect(before).toEqual(start);
    expect(after).toEqual(jsonPatch.applyPatch(viaJson(start), patch).newDocument);
    expect(after.still).toBe(before.still);
  });

  test.each(['/__proto__/owned', '/__proto__', '/constructor/prototype/owned'])('refuses the path %s', async (path) => {
    const states = await statesAfter(replaceAll({}), [{ op: 'add', path, value: { owned: true } }]);
    expect(states).toEqual([{}, `DATA_LOSS: A patch does not fit the custom state (add ${path}).`]);
    expect({}.owned).toBeUndefined();
  });

  test.each([
    { op: 'add', path: '/list/3' },
    { op: 'add', path: '/list/999999999' },
    { op: 'add', path: '/list/4294967296' },
    { op: 'add', path: '/list/-1' },
    { op: 'add', path: '/list/01' },
    { op: 'add', path: '/list/1e0' },
    { op: 'add', path: '/list/' },
    { op: 'add', path: '/list/0/inner' },
    { op: 'add', path: '/name/0' },
    { op: 'add', path: '/none/inner' },
    { op: 'add', path: '/missing/inner' },
    { op: 'add', path: 'name' },
    { op: 'replace', path: '/missing' },
    { op: 'replace', path: '/toString' },
    { op: 'replace', path: '/list/2' },
    { op: 'replace', path: '/list/-' },
    { op: 'replace', path: '/list/length' },
    { op: 'remove', path: '/missing' },
    { op: 'remove', path: '/valueOf' },
    { op: 'remove', path: '/list/2' },
    { op: 'test', path: '/name' },
    { op: 'copy', path: '/to' },
    { op: 'copy', path: '/to', from: '/missing' },
    { op: 'copy', path: '/to', from: '/constructor' },
    { op: 'move', path: '/list/0', from: '/list' },
    { op: 'move', path: '/list/9', from: '/name' },
    { op: 'merge', path: '/name' },
    { op: '_get', path: '/name' },
  ])('gives an error, and no wrong state, for %j', async (operation) => {
    const start = { list: [1, 2], name: 'Ann', none: null };
    expect(await statesAfter(replaceAll(start), [{ ...operation, value: 0 }])).toEqual([
      start,
      `DATA_LOSS: A patch does not fit the custom state (${operation.op} ${operation.path}).`,
    ]);
  });

  test('goes on after a test that holds, and reaches far into a long list', async () => {
    const patch = [
      { op: 'test', path: '/0', value: 0 },
      { op: 'replace', path: '/120', value: 1 },
    ];
    const [, after] = await statesAfter(replaceAll(Array(121).fill(0)), patch);
    expect(after.indexOf(1)).toBe(120);
  });
});
