// Turns with tools in a chat that has a history, on the chat server and on the Genkit agent alone.
import assert from 'node:assert/strict';
import { genkit, z } from 'genkit/beta';
import { postgresStore } from 'genkit-chat-transport/postgres';
import { compactHistory, createChatServer } from 'genkit-chat-transport/server';
import { direct, turn } from './agents.mjs';
import { db } from './database.mjs';
import { ANSWER, atModelPace, everydayRound, historyOf, noise, wantsTool } from './turn-work.mjs';

export const SUMMARIES = compactHistory({ maxTokens: 20_000, model: 'summariser' });

function agentWith(config, toolRounds = 3, tokens = () => [ANSWER]) {
  const ai = genkit({});
  const model = ai.defineModel({ name: 'scripted', apiVersion: 'v2' }, async ({ messages }, { sendChunk }) => {
    if (wantsTool(messages, toolRounds)) {
      const content = [{ toolRequest: { name: 'look', ref: crypto.randomUUID(), input: {} } }];
      sendChunk({ content });
      return { message: { role: 'model', content }, finishReason: 'stop' };
    }
    let answer = '';
    for await (const text of tokens()) {
      sendChunk({ content: [{ text }] });
      answer += text;
    }
    return { message: { role: 'model', content: [{ text: answer }] }, finishReason: 'stop' };
  });
  const look = ai.defineTool({ name: 'look', description: 'look', inputSchema: z.any() }, async () => 'seen');
  ai.defineModel({ name: 'summariser' }, async () => ({
    message: { role: 'model', content: [{ text: noise(2000) }] },
  }));
  return ai.defineAgent({ name: 'agent', model, tools: [look], ...config });
}

function snapshotWith(messages, sessionId = crypto.randomUUID()) {
  const createdAt = new Date().toISOString();
  return { snapshotId: crypto.randomUUID(), sessionId, createdAt, status: 'completed', state: { sessionId, messages } };
}

/** Gives a function that runs one turn. It also has the chat's id, and the route's handler. */
export async function onChatServer(store, history, { use = [], files, chatId = crypto.randomUUID() } = {}) {
  await store.saveSnapshot(undefined, () => snapshotWith(history, chatId));
  const chats = createChatServer({ store, files });
  const handler = chats.handler(agentWith({ store: chats.store, use: chats.middleware(...use) }));
  const ask = async () => assert.equal((await turn(direct(handler), { chatId })).text, ANSWER);
  return Object.assign(ask, { chatId, handler });
}

/** Gives a function that imports a chat of so many turns, each with a tool call. */
export function importing(store, turns) {
  const chats = createChatServer({ store });
  const agent = agentWith({ store: chats.store, use: chats.middleware() });
  const messages = Array.from({ length: turns }, (_, turn) => [
    { id: `q${turn}`, role: 'user', parts: [{ type: 'text', text: noise(100) }] },
    {
      id: `a${turn}`,
      role: 'assistant',
      parts: [
        { type: 'tool-look', toolCallId: `c${turn}`, state: 'output-available', input: {}, output: 'seen' },
        { type: 'text', text: noise(400) },
      ],
    },
  ]).flat();
  return () => chats.createChat(crypto.randomUUID(), { messages }, { agent });
}

export const lateTurn = () => onChatServer(postgresStore(db), historyOf(1000));
export const lateTurnWithSummaries = () => onChatServer(postgresStore(db), historyOf(1000), { use: [SUMMARIES] });

/** No database and no wire: the least that a turn which sends the whole history can cost. */
export function lateTurnOfAgentAlone() {
  const snapshot = snapshotWith(historyOf(1000));
  const agent = agentWith({ store: { getSnapshot: async () => snapshot, saveSnapshot: async () => 'unsaved' } });
  return async () => {
    const message = { role: 'user', content: [{ text: 'go' }] };
    const { result } = await agent.run({ message }, { init: { snapshotId: snapshot.snapshotId }, onChunk() {} });
    assert.equal(result.message.content[0].text, ANSWER);
  };
}

export function everydayTurns() {
  const store = postgresStore(db);
  const chats = createChatServer({ store });
  const handler = chats.handler(agentWith({ store: chats.store, use: chats.middleware() }, 1, atModelPace));
  return everydayRound(async () => {
    const chatId = crypto.randomUUID();
    await store.saveSnapshot(undefined, () => snapshotWith(historyOf(20), chatId));
    // The transport only writes the request, so that its own work is not counted.
    const request = await new Promise((resolve) => {
      const neverAnswers = (sent) => new Promise(() => resolve(sent));
      void turn(direct(neverAnswers), { chatId });
    });
    return async () => (await handler(request)).text();
  });
}
