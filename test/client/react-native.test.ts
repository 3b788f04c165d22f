import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { request } from '../support/agent';
import { chunksOf, transportTo, typesOf, userSays } from '../support/chat';
import { data, modelFrame, resultFrame, textFrame } from '../support/http';

const chatId = crypto.randomUUID();
const messages = [userSays('hi')];

/** React Native's own `fetch`, whose response has no `body`. */
function transportAnswering(text, status = 200) {
  const fetch = async () => ({ ok: status === 200, status, headers: new Headers(), text: async () => text });
  return transportTo({ url: '/agent' }, { fetch });
}

function send(transport) {
  const abortSignal = Object.defineProperty(new AbortController().signal, 'throwIfAborted', { value: undefined });
  return transport.sendMessages({ trigger: 'submit-message', chatId, messages, abortSignal });
}

beforeEach(() => {
  for (const name of ['crypto', 'MessageChannel', 'sessionStorage']) {
    vi.stubGlobal(name, undefined);
  }
});
afterEach(() => vi.unstubAllGlobals());

test('a long turn needs no crypto, no channel, no throwIfAborted and no streaming fetch', async () => {
  const calls = Array.from({ length: 20 }, (_, n) => modelFrame(request('find', { n })));
  const body = [...calls, data({ message: { artifact: { name: 'f', parts: [] } } }), textFrame('Žluť'), resultFrame()];
  const stream = send(transportAnswering(body.join('')));
  const chunks = await chunksOf(stream);
  expect(typesOf(chunks)).not.toContain('error');
  expect(chunks).toContainEqual(expect.objectContaining({ delta: 'Žluť' }));
});

test("an error's text is read", async () => {
  const transport = transportAnswering('{"status":"UNAUTHENTICATED","message":"Sign in."}', 401);
  expect(await chunksOf(send(transport))).toContainEqual({ type: 'error', errorText: 'UNAUTHENTICATED: Sign in.' });
});

test('a missing route is not taken for a new chat', async () => {
  await expect(transportAnswering('Cannot POST', 404).loadChat(chatId)).rejects.toThrow('HTTP 404');
});
