// Real agents on the chat server and on Genkit's own route, with a model that `reply(options)` plays.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { genkit, InMemorySessionStore, InMemoryStreamManager } from 'genkit/beta';
import { logger } from 'genkit/logging';
import { GenkitChatTransport } from 'genkit-chat-transport/client';
import { createChatServer } from 'genkit-chat-transport/server';

logger.setLogLevel('error');
process.setMaxListeners(0);

export const AUTH = { userId: 'ann' };
export const inMemory = () => ({ store: new InMemorySessionStore(), streamManager: new InMemoryStreamManager() });

export function defineAgent(reply, config) {
  const ai = genkit({});
  const model = ai.defineModel({ name: 'scripted', apiVersion: 'v2' }, async (_, options) => {
    return { message: { role: 'model', content: [{ text: await reply(options) }] }, finishReason: 'stop' };
  });
  return ai.defineAgent({ name: 'agent', model, ...config });
}

export function chatServer(reply, options) {
  const chats = createChatServer({ authenticate: () => AUTH, limits: { turnsPerUser: 200 }, ...options });
  const agent = defineAgent(reply, { store: chats.store, use: chats.middleware() });
  return { chats, agent, handler: chats.handler(agent) };
}

export const streaming =
  (tokens) =>
  async ({ sendChunk }) => {
    for (const [index, text] of tokens.entries()) {
      sendChunk({ content: [{ text }] });
      // A provider's tokens come over the network, a few to a read.
      if (index % 10 === 0) {
        await new Promise(setImmediate);
      }
    }
    return tokens.join('');
  };

export async function overHttp(handler) {
  const server = createServer(getRequestListener(handler, { overrideGlobalObjects: false })).listen(0, '127.0.0.1');
  await once(server, 'listening');
  server.unref();
  return new GenkitChatTransport({ url: `http://127.0.0.1:${server.address().port}/agent` });
}

export const direct = (handler) =>
  new GenkitChatTransport({ url: 'http://localhost/agent', fetch: (url, init) => handler(new Request(url, init)) });

/** One turn. Gives its text, and how long its first token took. */
export async function turn(transport, { chatId = crypto.randomUUID(), text = 'go', onToken } = {}) {
  const start = performance.now();
  const messages = [{ id: crypto.randomUUID().slice(0, 16), role: 'user', parts: [{ type: 'text', text }] }];
  const answer = { text: '', firstTokenMs: undefined };
  for await (const { type, delta, errorText } of await transport.sendMessages({
    trigger: 'submit-message',
    chatId,
    messages,
  })) {
    assert.notEqual(type, 'error', errorText);
    if (delta) {
      answer.firstTokenMs ??= performance.now() - start;
      answer.text += delta;
      onToken?.();
    }
  }
  return answer;
}

export async function wholeAtOnce(transport, count, tokens) {
  const answers = await Promise.all(Array.from({ length: count }, () => turn(transport)));
  return `${answers.filter(({ text }) => text === tokens.join('')).length} of ${count} whole`;
}
