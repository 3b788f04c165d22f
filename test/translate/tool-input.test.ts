import { describe, expect, test } from 'vitest';
import { request, serveAgent } from '../support/agent';
import { chatWith, chunksOf, expectRestoreToEqualScreen, send, transportTo, typesOf } from '../support/chat';
import { fetchOf, modelFrame, resultFrame, toolFrame } from '../support/http';

const partial = (input) => ({ toolRequest: { name: 'save', ref: 'r', input, partial: true } });
const chunksOver = (...reads) =>
  chunksOf(send(transportTo({ url: '/agent' }, { fetch: fetchOf([...reads, resultFrame()]) })));
const inputChunks = (chunks) => chunks.filter(({ type }) => type.startsWith('tool-input'));

describe('a call opens with a start, and no chunk repeats another', () => {
  const chunksFor = async (reply) => inputChunks(await chunksOf(send(transportTo(await serveAgent([reply, 'ok'])))));

  test("a server's tool", async () => {
    expect(typesOf(await chunksFor(request('forecast', { city: 'Rome' })))).toEqual([
      'tool-input-start',
      'tool-input-available',
    ]);
  });

  test('an interrupt that was not streamed', async () => {
    expect(await chunksFor({ keep: request('question', {}) })).toMatchObject([
      { type: 'tool-input-start' },
      { type: 'tool-input-available', providerExecuted: false },
    ]);
  });

  test("an interrupt that was streamed, and so looked like the server's", async () => {
    expect(await chunksFor(request('question', {}))).toMatchObject([
      { type: 'tool-input-start' },
      { type: 'tool-input-available', providerExecuted: true },
      { type: 'tool-input-available', providerExecuted: false },
    ]);
  });
});

test('a call with no arguments has the input {} whenever it is not streaming', async () => {
  const server = await serveAgent([request('identity'), 'ok']);
  const chat = await chatWith(server).say('go');
  const cards = chat.state.renders
    .flatMap(({ parts }) => parts)
    .filter(({ toolCallId, state }) => toolCallId && state !== 'input-streaming');
  expect(new Set(cards.map(({ input }) => JSON.stringify(input)))).toEqual(new Set(['{}']));
  await expectRestoreToEqualScreen(server, chat);
});

test('fragments end with their object, whatever quotes, brackets and backslashes its strings hold', async () => {
  const input = { quoted: '"}]', path: 'C:\\', list: [{}, '{'] };
  const fragments = [...JSON.stringify(input)].map((char) => modelFrame(request('save', char, 'r')));
  const types = typesOf(await chunksOver(...fragments, modelFrame({ text: 'after' })));
  expect(types.slice(types.lastIndexOf('tool-input-delta') + 1, types.indexOf('text-start'))).toEqual([
    'tool-input-available',
  ]);
  expect(types.filter((type) => type === 'tool-input-delta')).toHaveLength(fragments.length);
  expect(types.filter((type) => type === 'tool-input-available')).toHaveLength(1);
});

test('a string that does not open an object is the whole input, not a fragment', async () => {
  const chunks = inputChunks(await chunksOver(modelFrame(request('save', 'say{it}'))));
  expect(typesOf(chunks)).toEqual(['tool-input-start', 'tool-input-available']);
  expect(chunks[1].input).toBe('say{it}');
});

test('a small input shows each piece', async () => {
  const chunks = await chunksOver(
    ...[{ a: 'x' }, { a: 'xy' }, { a: 'xy', b: [1] }].map((input) => modelFrame(partial(input))),
  );
  expect(chunks.flatMap(({ inputTextDelta }) => inputTextDelta ?? [])).toEqual(['{"a":"x', 'y', '","b":[1']);
});

describe('the work for a large input is linear', () => {
  /** The SDK parses the whole input so far for each delta. */
  function parsedBySdk(chunks) {
    const count = { input: 0, parsed: 0 };
    for (const { type, inputTextDelta = '' } of inputChunks(chunks)) {
      count.input = type === 'tool-input-start' ? 0 : count.input + inputTextDelta.length;
      count.parsed += inputTextDelta ? count.input : 0;
    }
    return count.parsed;
  }
  const piece = 'x'.repeat(200);
  const texts = Array.from({ length: 150 }, (_, index) => piece.repeat(index + 1));
  const text = texts.at(-1);

  test.each([
    ['fragments', ['{"text":"', ...texts.map(() => piece), '"}'].map((fragment) => request('save', fragment, 'r'))],
    ['an object that grows at its end', texts.map((text) => partial({ text }))],
    ['an object that grows in its middle', texts.map((text) => partial({ text, path: 'a.txt' }))],
  ])('in %s', async (_, parts) => {
    const chunks = await chunksOver(...parts.map((part) => modelFrame(part)));
    expect(parsedBySdk(chunks)).toBeGreaterThan(2 * text.length);
    expect(parsedBySdk(chunks)).toBeLessThan(6 * text.length);
    expect(inputChunks(chunks).at(-1).input.text).toBe(text);
  });

  test('with 100,000 closing brackets in a string', async () => {
    const input = { text: `${']'.repeat(100_000)}.` };
    expect(inputChunks(await chunksOver(modelFrame(partial(input)))).at(-1).input).toEqual(input);
  });
});

test('1,000 calls without refs get their results oldest first, in three chunks each', async () => {
  const numbers = Array.from({ length: 1000 }, (_, n) => n);
  const fetch = fetchOf([
    modelFrame(...numbers.map((n) => request('find', { n }))),
    toolFrame(...numbers.map((output) => ({ toolResponse: { name: 'find', output } }))),
    resultFrame(),
  ]);
  const chunks = [];
  for await (const chunk of await send(transportTo({ url: '/agent' }, { fetch }))) {
    chunks.push(chunk);
  }
  const inputs = new Map(chunks.filter(({ input }) => input).map(({ toolCallId, input }) => [toolCallId, input.n]));
  expect(chunks.filter((chunk) => 'output' in chunk).map(({ toolCallId }) => inputs.get(toolCallId))).toEqual(numbers);
  expect(chunks.filter(({ toolCallId }) => toolCallId)).toHaveLength(3000);
});
