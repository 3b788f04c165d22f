import { useChat } from '@ai-sdk/react';
import { Chat as VueChat } from '@ai-sdk/vue';
import { JSDOM } from 'jsdom';
import { createElement, StrictMode, useEffect, useState } from 'react';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { reactive } from 'vue';
import { hold, request, serveAgent } from '../support/agent';
import { chatWith, MemoryStorage, outline, textOf, transportTo, until } from '../support/chat';
import { fetchOf, resultFrame, textFrame } from '../support/http';

// Only what React needs, since jsdom's own `AbortSignal` does not fit Node's `fetch`.
beforeAll(() => {
  const { window } = new JSDOM();
  vi.stubGlobal('window', window).stubGlobal('document', window.document).stubGlobal('navigator', window.navigator);
});
afterAll(() => vi.unstubAllGlobals());

/** Renders the real `useChat`, with a new transport on every render, as apps do. */
async function render(server, config, options) {
  const { createRoot } = await import('react-dom/client');
  const page = { element: document.createElement('div'), errors: [] };
  function App() {
    const chat = useChat({
      ...options,
      transport: transportTo(server, config),
      onError: (error) => page.errors.push(error),
    });
    useEffect(() => void Object.assign(page, { chat }));
    const { messages } = chat;
    // An effect that sets state, as a scroll anchor has, is what makes a flood of updates nest.
    const [, setSeen] = useState(messages);
    useEffect(() => setSeen(messages), [messages]);
    return messages.map((message) => createElement('p', { key: message.id }, outline(message).join('; ')));
  }
  const root = createRoot(page.element, { onUncaughtError: (error) => page.errors.push(error) });
  root.render(createElement(StrictMode, null, createElement(App)));
  onTestFinished(() => root.unmount());
  await until(() => expect(page.chat).toBeDefined());
  page.shows = (...lines) =>
    until(() => expect([...page.element.children].map((line) => line.textContent)).toEqual(lines));
  return page;
}

test('useChat shows a tool, takes an approval and keeps one bubble', async () => {
  const server = await serveAgent([request('pay', { sum: 1 }), 'Paid.']);
  const page = await render(server, { needsApproval: ['pay'] }, { id: crypto.randomUUID() });
  await page.chat.sendMessage({ text: 'pay' });
  await page.shows('text pay', 'pay {"sum":1} → approval-requested');
  const id = await until(() => page.chat.messages[1].parts[1].approval.id);
  await page.chat.addToolApprovalResponse({ id, approved: true });
  await page.chat.sendMessage();
  await page.shows('text pay', 'pay {"sum":1} → {"paid":1,"resumed":{"toolApproved":true}}; text Paid.');
});

test('useChat resumes once under StrictMode', async () => {
  const [pause, storage] = [hold(), new MemoryStorage()];
  const server = await serveAgent([['One', pause, request('question', {})]], { durable: true });
  const left = chatWith(server, { storage });
  void left.say('go');
  await left.shows('One');
  const config = { storage: new MemoryStorage(storage) };
  await left.stop();

  const { messages } = await transportTo(server, config).loadChat(left.id);
  const onToolCall = vi.fn();
  const page = await render(server, config, { id: left.id, messages, resume: true, onToolCall });
  await page.shows('text go', 'text One');
  pause.release();
  await page.shows('text go', 'text One; question {} → input-available');
  expect(onToolCall.mock.calls).toHaveLength(1);
  expect(config.storage.size).toBe(0);
  expect(page.errors).toEqual([]);
});

test.each([
  ['in one read', (frames) => [frames.join('')]],
  ['in a read each', (frames) => frames],
])('useChat renders a burst of 10,000 tokens %s', async (_, toReads) => {
  const fetch = fetchOf(toReads([...Array(10_000).fill(textFrame('x')), resultFrame()]));
  const complaints = vi.spyOn(console, 'error');
  onTestFinished(() => complaints.mockRestore());
  const page = await render({ url: '/agent' }, { fetch }, { id: crypto.randomUUID() });
  await page.chat.sendMessage({ text: 'go' });
  expect(page.errors).toEqual([]);
  expect(complaints.mock.calls).toEqual([]);
  await page.shows('text go', `text ${'x'.repeat(10_000)}`);
});

test.each([
  ['a store', {}],
  ['no store', { store: null }],
])("Vue's chat works behind its proxies, with %s", async (_, options) => {
  const server = await serveAgent([request('note', { text: 'n' }), request('question', {}), 'a1', 'a2'], options);
  const chat = new VueChat({ id: crypto.randomUUID(), transport: reactive(transportTo(server)) });
  await chat.sendMessage({ text: 'q1' });
  await chat.addToolOutput({ tool: 'question', toolCallId: chat.lastMessage.parts.at(-1).toolCallId, output: 'yes' });
  await chat.sendMessage();
  await chat.sendMessage({ text: 'q2' });
  expect(chat.messages.map(textOf)).toEqual(['q1', 'a1', 'q2', 'a2']);
  expect(server.prompts[3]).toHaveLength(7);
});
