import { readdirSync, readFileSync } from 'node:fs';
import * as sdk from 'ai';
import fc from 'fast-check';
import { messagesFromSnapshot } from 'genkit-chat-transport';
import { describe, expect, test, vi } from 'vitest';
import { request } from '../support/agent';
import { chatWith, chunksOf, outline, send, transportTo } from '../support/chat';
import { data, fetchOf, modelFrame, resultFrame, textFrame, toolFrame } from '../support/http';

const folder = new URL('../fixtures/recordings/', import.meta.url);
const recorded = (file) => readFileSync(new URL(file, folder), 'utf8');
const chatOver = (reads) => chatWith({ url: '/agent' }, { fetch: fetchOf(reads) }).say('hi');
const response = (name, output, ref?, metadata?) => ({ toolResponse: { name, ref, output }, metadata });

const weather = (city, shown = city) =>
  `getWeather {"city":"${city}"} → {"city":"${shown}","tempC":${shown === 'Oslo' ? 12 : 18}}`;
const booking = 'confirmBooking {"hotel":"Casa Azul"} → input-available';
const [check, mild] = ['text Let me check.', 'text It is mild.'];
const sum = ['reasoning Six sevens make 42.', 'text It is 42.'];

/** The screen after each recording and, where Genkit stores something else than it streams, the restore. */
const RECORDINGS = {
  'anthropic-citations': [['text The note says the door is green.', 'source-document Note']],
  'anthropic-interrupt': [[booking]],
  'anthropic-reasoning': [sum],
  'anthropic-tool': [
    [check, 'getWeather {} → {"city":"Lisbon","tempC":18}', mild],
    [check, weather('Lisbon'), mild],
  ],
  'anthropic-web-search': [['text It opens in May.', 'source-url Fair']],
  'gemini-blocked': [['text Well, '], []],
  'gemini-code-execution': [
    [
      expect.stringMatching(/^data-genkit.*executableCode/),
      expect.stringMatching(/^data-genkit.*OUTCOME_OK/),
      'text 42.',
    ],
  ],
  'gemini-image': [['text Here: ', 'file image/png', 'text Done.']],
  'gemini-interrupt-parallel': [[weather('Lisbon'), booking]],
  'gemini-parallel': [[weather('Lisbon', 'Oslo'), weather('Oslo', 'Lisbon'), mild]],
  'gemini-parallel-ids': [[weather('Lisbon'), weather('Oslo'), mild]],
  'gemini-partial-args': [[weather('Lisbon'), mild]],
  'gemini-reasoning': [sum],
  'gemini-tool': [[check, weather('Lisbon'), mild]],
  'gemini-tool-throws': [['getWeather {"city":"Nowhere"} → output-error'], []],
  'mw-retry': [['text First attempt Second attempt.'], ['text Second attempt.']],
  'ollama-tool': [[check, 'getWeather {"city":"Lisbon"} → output-error'], ['text Let me check.undefined']],
  'openai-interrupt': [[booking]],
  'openai-parallel': [[weather('Lisbon'), weather('Oslo'), mild]],
  'openai-tool': [
    [check, weather('Lisbon'), mild],
    [weather('Lisbon'), mild],
  ],
};
const RESUME = 'gemini-interrupt-parallel-resume';
const restoredOutline = (name) =>
  messagesFromSnapshot(JSON.parse(recorded(`${name}.snapshot.json`)))
    .slice(1)
    .flatMap(outline);

describe('recordings of the real plugins', () => {
  test.each(
    readdirSync(folder).flatMap((file) => (file.endsWith('.sse') && !file.startsWith(RESUME) ? file.slice(0, -4) : [])),
  )('%s', async (name) => {
    const [live, restored = live] = RECORDINGS[name];
    expect(outline((await chatOver([recorded(`${name}.sse`)])).lastMessage)).toEqual(live);
    expect(restoredOutline(name)).toEqual(restored);
  });

  test(RESUME, async () => {
    const bodies = ['gemini-interrupt-parallel', RESUME].map((name) => recorded(`${name}.sse`));
    const chat = await chatWith({ url: '/agent' }, { fetch: async () => new Response(bodies.shift()) }).say('hi');
    await chat.respond(chat.cards[1], { output: { ok: true } });
    expect(outline(chat.lastMessage)).toEqual([
      weather('Lisbon'),
      'confirmBooking {"hotel":"Casa Azul"} → {"ok":true}',
      'text Booked.',
    ]);
    expect(restoredOutline(RESUME)).toEqual(outline(chat.lastMessage));
  });

  test('a safety block does not show the prompt in its details', async () => {
    expect((await chatOver([recorded('gemini-blocked.sse')])).error.message).toBe(
      'FAILED_PRECONDITION: Generation blocked.',
    );
  });
});

describe('Go and Python, as their source reads', () => {
  const pieces = ['{"te', 'xt":"a } \\"', ' b","n":{}', '}'];
  const input = JSON.stringify({ text: 'a } " b', n: {} });
  const statesOf = (chat) => [
    ...new Set(
      chat.state.renders.flatMap(({ parts }) =>
        parts.filter(sdk.isToolUIPart).map(({ state, preliminary }) => (preliminary ? 'preliminary' : state)),
      ),
    ),
  ];

  test('Go: named once, then fragments, then partial results', async () => {
    const chat = await chatOver([
      modelFrame(request('save', '', 'r')),
      ...pieces.map((piece) => modelFrame(request('', piece))),
      toolFrame(response('save', 'half', 'r', { partial: true })),
      toolFrame(response('save', 'all', 'r')),
      resultFrame(),
    ]);
    expect(outline(chat.lastMessage)).toEqual([`save ${input} → "all"`]);
    expect(statesOf(chat)).toEqual(['input-streaming', 'input-available', 'preliminary', 'output-available']);
  });

  test('Python: the fragments of two calls alternate, and the interrupt is only in the result', async () => {
    const whole = (ref, metadata) => ({ ...request('save', JSON.parse(input), ref), metadata });
    const chat = await chatOver([
      ...pieces.map((piece) => modelFrame(request('save', piece, 'a'), request('save', piece, 'b'))),
      resultFrame({
        finishReason: 'interrupted',
        message: { role: 'model', content: [whole('a', { pendingOutput: 1 }), whole('b', { interrupt: true })] },
      }),
    ]);
    expect(outline(chat.lastMessage)).toEqual([`save ${input} → 1`, `save ${input} → input-available`]);
  });

  test('Go with Gemini: a ref that comes late pairs the result, and goes back in an answer', async () => {
    const open = { ...request('ask', {}, 'late-2'), metadata: { interrupt: true } };
    const first = [
      modelFrame(request('find', {})),
      toolFrame(response('find', 1, 'late-1')),
      modelFrame(request('ask', {})),
      toolFrame(open),
      resultFrame({ snapshotId: 's' }),
    ];
    const fetch = vi.fn(fetchOf([resultFrame()])).mockImplementationOnce(fetchOf(first));
    const chat = await chatWith({ url: '/agent' }, { fetch }).say('hi');
    await chat.respond(chat.cards[1], { output: 2 });
    expect(outline(chat.lastMessage)).toEqual(['find {} → 1', 'ask {} → 2']);
    expect(JSON.parse(fetch.mock.calls[1][1].body).data.resume).toEqual({
      respond: [{ toolResponse: { name: 'ask', ref: 'late-2', output: 2 } }],
    });
  });

  test('200 kB of fragments reach the SDK once', async () => {
    const fragments = ['{"rows":[', ...Array(20_000).fill('{"a":"b"},'), '0]}'];
    const fetch = fetchOf([fragments.map((piece) => modelFrame(request('save', piece, 'r'))).join('') + resultFrame()]);
    const chunks = await chunksOf(send(transportTo({ url: '/agent' }, { fetch })));
    expect(chunks.map((chunk) => chunk.inputTextDelta ?? '').join('')).toBe(fragments.join(''));
    expect(chunks.filter((chunk) => chunk.input?.rows.length === 20_001)).toHaveLength(1);
  });
});

test('a model that does not stream gets a card for each result, a step at a time', async () => {
  const done = { role: 'model', content: [{ text: 'Done.' }] };
  const chat = await chatOver([
    toolFrame(response('a', 1), response('a', 2)),
    toolFrame(response('a', 3)),
    resultFrame({ message: done }),
  ]);
  expect(chat.lastMessage.parts.map(({ type, output }) => output ?? type)).toEqual([
    'step-start',
    1,
    2,
    'step-start',
    3,
    'step-start',
    'text',
  ]);
});

test('what middleware streams as the user stays off the screen', async () => {
  const injected = data({ message: { modelChunk: { role: 'user', content: [{ text: 'file body' }] } } });
  expect((await chatOver([injected, textFrame('Read.'), resultFrame()])).answer).toBe('Read.');
});

test('any turn gives valid chunks, closes what it opens, and is accepted by the SDK', async () => {
  const name = fc.constantFrom('a', 'b');
  const ref = fc.constantFrom(undefined, '0', '1');
  const input = fc.constantFrom(undefined, {}, { x: 'o' }, { x: 'oh' }, '', '{"x"', ':1}', 'word');
  const metadata = fc.constantFrom(
    undefined,
    undefined,
    { interrupt: true },
    { partial: true },
    { pendingOutput: 0 },
    { citations: [{ documentIndex: 0 }] },
  );
  const part = fc
    .tuple(
      fc.oneof(
        fc.record({ text: fc.constantFrom('', 'hi') }),
        fc.record({ reasoning: fc.constantFrom('', 'hm') }),
        fc.constantFrom({ media: { url: 'data:,' } }, { custom: {} }),
        fc.record({ toolRequest: fc.record({ name, ref, input, partial: fc.boolean() }) }),
        fc.record({ toolResponse: fc.record({ name, ref, output: fc.constantFrom(undefined, 1) }) }),
      ),
      metadata,
    )
    .map(([content, metadata]) => ({ ...content, metadata }));
  const content = fc.array(part, { maxLength: 3 });
  const modelChunk = fc.record({
    role: fc.constantFrom(undefined, 'model', 'model', 'tool', 'user'),
    index: fc.constantFrom(undefined, 0, 0, 1),
    content,
  });
  const ending = fc.oneof(
    content.map((content) => resultFrame({ message: { role: 'model', content } })),
    fc.constantFrom('', resultFrame({ finishReason: 'failed' }), resultFrame({ finishReason: 'aborted' })),
  );

  await fc.assert(
    fc.asyncProperty(fc.array(modelChunk, { maxLength: 8 }), ending, async (modelChunks, last) => {
      const config = {
        fetch: fetchOf([...modelChunks.map((modelChunk) => data({ message: { modelChunk } })), last]),
        needsApproval: ['b'],
      };
      const types = (await chunksOf(send(transportTo({ url: '/agent' }, config)))).map(({ type }) => type);
      const block = '(text-start (text-delta )+text-end |reasoning-start (reasoning-delta )+reasoning-end )';
      const grammar = new RegExp(
        `^start (start-step (${block}|file |data-genkit |source-\\w+ )*finish-step )*((error|abort) )?finish $`,
      );
      expect(types.flatMap((type) => (type.startsWith('tool-') ? [] : `${type} `)).join('')).toMatch(grammar);

      const chat = await chatWith({ url: '/agent' }, config, { autoSend: false }).say('hi');
      if (chat.error) {
        expect(chat.error.message).toMatch(/^UN(AVAILABLE: The connection ended|KNOWN: The agent failed)/);
      }
      expect(new Set(chat.cards.map(({ toolCallId }) => toolCallId)).size).toBe(chat.cards.length);
      const isBusy = ({ state, providerExecuted, preliminary }) =>
        preliminary || state === 'input-streaming' || (state === 'input-available' && providerExecuted);
      expect(chat.cards.filter(isBusy)).toEqual([]);
      expect(sdk.lastAssistantMessageIsCompleteWithToolCalls(chat)).toBe(false);
    }),
    { seed: 1, numRuns: 400 },
  );
});
