import { expect } from 'vitest';
import { genkitBeta, stores } from './agent';
import { expectRestoreToEqualScreen, textOf } from './chat';
import { serveChats } from './chat-server';

export const approvals = { needsApproval: ['pay'] };
export const picture = { type: 'file', mediaType: 'image/png', url: 'data:image/png;base64,AAAA' };
export const failure = (status, message = 'secret cause') => new genkitBeta.GenkitError({ status, message });

/** The SDK merges metadata, so an answer that went on has its `error`, `stopped` and `finishReason` cleared, where a restore has none. */
export function withoutCleared(message) {
  const { error, stopped, finishReason, ...rest } = message.metadata?.genkit ?? {};
  const genkit = {
    ...rest,
    ...(error && { error }),
    ...(stopped && { stopped }),
    ...(finishReason && { finishReason }),
  };
  return message.metadata?.genkit ? { ...message, metadata: { ...message.metadata, genkit } } : message;
}

export const expectReloadToMatch = (server, { id, messages }, config?) =>
  expectRestoreToEqualScreen(server, { id, messages: messages.map(withoutCleared) }, { ...approvals, ...config });
export const genkitOf = (chat) => chat.lastMessage.metadata?.genkit;
export const loadedLines = async (tab) =>
  (await tab.via.loadChat(tab.id)).messages.map((message) => `${message.role}: ${textOf(message)}`);

/** A turn's body as Genkit's own client writes it. */
export const asking = (text, sessionId = crypto.randomUUID()) => ({
  data: { message: { role: 'user', content: [{ text }] } },
  init: { sessionId },
});

export const postOptions = (body, headers?) => ({
  method: 'POST',
  headers: { 'content-type': 'application/json', accept: 'text/event-stream', ...headers },
  body: typeof body === 'string' ? body : JSON.stringify(body),
});

/** Sends a body and reads the whole reply. */
export async function post(server, body, { path = '', headers = {} } = {}) {
  const response = await fetch(server.url + path, postOptions(body, headers));
  return { status: response.status, headers: response.headers, text: await response.text() };
}

/** A `fetch` that keeps each turn's request in `sent`, and all that the server said in `heard()`. */
export function wiretap() {
  const sent = [];
  const replies = [];
  async function tapped(url, init) {
    if (url.endsWith('/agent')) {
      sent.push(JSON.parse(init.body));
    }
    const response = await fetch(url, init);
    replies.push(response.clone().text().catch(String));
    return response;
  }
  return { fetch: tapped, sent, heard: async () => (await Promise.all(replies)).join('\n') };
}

/** A store with only the two methods that every store has. `before` runs ahead of each call, and may throw or wait. */
export function plainStore(before?, store = stores.InMemorySessionStore()) {
  return {
    async getSnapshot(options) {
      await before?.('read', options.context);
      return store.getSnapshot(options);
    },
    async saveSnapshot(id, mutator, options) {
      await before?.('save', options?.context);
      return store.saveSnapshot(id, mutator, options);
    },
  };
}

export const storeKinds = [
  ['in memory', stores.InMemorySessionStore],
  ['in files', stores.FileSessionStore],
  ['that announces no changes', () => plainStore()],
];

/** Two instances on one store and one stream manager. Each has a script of its own. */
export async function twoInstances(scripts, { store = stores.InMemorySessionStore(), ...options } = {}) {
  const streamManager = new genkitBeta.InMemoryStreamManager();
  return Promise.all(scripts.map((script) => serveChats(script, { store, streamManager, ...options })));
}

/** Providers refuse an empty message, a request without its response, and a prompt that ends with the model's words. */
export function expectValidPrompts({ prompts }) {
  const namesIn = (message, kind) => message?.content.flatMap((part) => part[kind]?.name ?? []) ?? [];
  expect(prompts).not.toHaveLength(0);
  for (const prompt of prompts) {
    expect(prompt.at(-1).role).not.toBe('model');
    for (const [index, message] of prompt.entries()) {
      expect(message.content.filter(({ text }) => text !== '')).not.toHaveLength(0);
      expect(namesIn(prompt[index + 1], 'toolResponse')).toEqual(namesIn(message, 'toolRequest'));
    }
  }
}
