import fc from 'fast-check';
import { messagesFromSnapshot } from 'genkit-chat-transport/client';
import { describe, expect, test, vi } from 'vitest';
import { request } from '../support/agent';
import { chatWith, chunksOf, outline, send, transportTo } from '../support/chat';
import { damaged, expectNoRawError } from '../support/damage';
import { data, fetchOf, modelFrame, resultFrame, textFrame } from '../support/http';

const open = { ...request('pay', { sum: 1 }, 'b'), metadata: { interrupt: { why: 'x' } } };
const media = { media: { url: 'data:image/png;base64,AA' } };
const response = {
  toolResponse: { name: 'find', ref: 'a', output: 1, content: [media] },
  metadata: { sources: [{ title: 't' }] },
};
const chunk = (role, ...content) => ({ message: { modelChunk: { role, index: 0, content } } });
const envelopes = [
  chunk('model', { text: 'One' }),
  chunk('model', { reasoning: 'Hm', metadata: { signature: 's', citations: [{ documentIndex: 0 }] } }),
  chunk('model', request('find', '{"a":', 'a'), request('', '1}')),
  chunk('tool', response),
  {
    message: { customPatch: [{ op: 'replace', path: '', value: { a: [] } }], artifact: { name: 'f', parts: [media] } },
  },
  chunk('tool', open),
  { result: { message: { role: 'model', content: [open] }, artifacts: [{ name: 'g' }], state: { messages: [] } } },
];

async function expectAnEnding(body) {
  const onError = vi.fn();
  const config = { fetch: fetchOf([body]), needsApproval: ['pay'], onError };
  const chunks = await chunksOf(send(transportTo({ url: '/agent' }, config)));
  expect(chunks.at(-1).type).toBe('finish');
  expectNoRawError(onError.mock.calls[0]?.[0]);
}

describe('a stream ends in a result or a clear error', () => {
  test('whichever of its values are damaged', async () => {
    const property = fc.asyncProperty(damaged(envelopes), (frames) =>
      expectAnEnding([frames].flat().map(data).join('')),
    );
    await fc.assert(property, { seed: 1, numRuns: 250 });
  });

  test('whichever of its characters are damaged', async () => {
    const body = envelopes.map(data).join('');
    const noise = fc.constantFrom('', '\n', '\n\n', '\r', '"', '\\', '}', '[', 'NaN', '\0', 'data:', '\nerror: ');
    const property = fc.asyncProperty(fc.nat(body.length), fc.nat(30), noise, (at, length, text) =>
      expectAnEnding(body.slice(0, at) + text + body.slice(at + length)),
    );
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });
});

describe('JSON that nests 5,000 deep', () => {
  const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
  const deep = nested(5000);
  const TOO_DEEP = /^RESOURCE_EXHAUSTED: .*nested more than 500/;
  const chatOver = (...reads) => chatWith({ url: '/agent' }, { fetch: fetchOf(reads) }).say('hi');

  test.each([
    ["a tool's input", modelFrame(request('save', 'HERE')).replace('"HERE"', deep)],
    ["one fragment of a tool's input", modelFrame(request('save', `{"a":${deep}}`))],
    [
      'many fragments',
      ['{"a":', ...Array(50).fill('['.repeat(100))].map((piece) => modelFrame(request('save', piece))).join(''),
    ],
    ['the result', resultFrame({ state: { custom: 'HERE' } }).replace('"HERE"', deep)],
  ])('in %s is named, after the text so far', async (_, frame) => {
    const chat = await chatOver(textFrame('So far'), frame, resultFrame());
    expect(chat.error.message).toMatch(TOO_DEEP);
    expect(chat.answer).toBe('So far');
  });

  test('in a snapshot is named', async () => {
    const body = `{"result":{"state":{"custom":${deep}}}}`;
    const transport = transportTo({ url: '/agent' }, { fetch: fetchOf([body]) });
    await expect(transport.loadChat(crypto.randomUUID())).rejects.toThrow(TOO_DEEP);
    expect(() => messagesFromSnapshot(JSON.parse(body).result)).toThrow(TOO_DEEP);
  });

  test('is no reason to refuse 400 levels, or brackets in a string', async () => {
    const input = `{"a":${nested(400)},"b":"${deep}"}`;
    const chat = await chatOver(modelFrame(request('save', input)), resultFrame());
    expect(outline(chat.lastMessage)[0]).toContain(input);
  });
});
