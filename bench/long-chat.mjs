// A turn with three rounds of tools in a long chat, on the chat server and on what it is compared with.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { convertToModelMessages, jsonSchema, stepCountIs, streamText, tool } from 'ai';
import { genkit, z } from 'genkit/beta';
import { createChatServer } from 'genkit-chat-transport/server';
import { direct, turn } from './agents.mjs';

const ROUNDS = 3;
const noise = (length) => randomBytes(length).toString('base64').slice(0, length);

export const historyOf = (turns) =>
  Array.from({ length: 2 * turns }, (_, index) => ({
    role: index % 2 ? 'model' : 'user',
    content: [{ text: noise(index % 2 ? 1000 : 100) }],
  }));

const wantsTool = (messages) => messages.slice(-2 * ROUNDS).filter(({ role }) => role === 'tool').length < ROUNDS;

function agentWith(config) {
  const ai = genkit({});
  const model = ai.defineModel({ name: 'scripted', apiVersion: 'v2' }, async ({ messages, tools }, { sendChunk }) => {
    const since = messages.slice(messages.findLastIndex(({ role }) => role === 'user'));
    const call = { toolRequest: { name: 'look', ref: crypto.randomUUID(), input: {} } };
    const content = [tools?.length && wantsTool(since) ? call : { text: 'Done.' }];
    sendChunk({ content });
    return { message: { role: 'model', content }, finishReason: 'stop' };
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
  const snapshot = snapshotWith(history, chatId);
  await store.saveSnapshot(snapshot.snapshotId, () => snapshot);
  const chats = createChatServer({ store, files });
  const handler = chats.handler(agentWith({ store: chats.store, use: chats.middleware(...use) }));
  const ask = async () => assert.equal((await turn(direct(handler), { chatId })).text, 'Done.');
  return Object.assign(ask, { chatId, handler });
}

/** No database and no wire: the least that a turn which sends the whole history can cost. */
export function onGenkitAlone(history) {
  const snapshot = snapshotWith(history);
  const agent = agentWith({ store: { getSnapshot: async () => snapshot, saveSnapshot: async () => 'unsaved' } });
  return async () => {
    const message = { role: 'user', content: [{ text: 'go' }] };
    const { result } = await agent.run({ message }, { init: { snapshotId: snapshot.snapshotId }, onChunk() {} });
    assert.equal(result.message.content[0].text, 'Done.');
  };
}

/** What a team would write on the AI SDK alone. It neither resumes nor survives a crash. */
export async function onSdkWithTable(db, history) {
  const toUI = ({ role, content: [{ text }] }) => ({
    role: role === 'model' ? 'assistant' : role,
    parts: [{ type: 'text', text }],
  });
  const insert = (messages) =>
    db.query('insert into messages (message) select json_array_elements($1::text::json)', [JSON.stringify(messages)]);
  await db.query('create table messages (key serial primary key, message json)');
  await insert(history.map(toUI));

  async function doStream({ prompt }) {
    const isCall = wantsTool(prompt.slice(prompt.findLastIndex(({ role }) => role === 'user')));
    const call = [{ type: 'tool-call', toolCallId: crypto.randomUUID(), toolName: 'look', input: '{}' }];
    const text = ['start', 'delta', 'end'].map((stage) => ({ type: `text-${stage}`, id: 't', delta: 'Done.' }));
    const finishReason = { unified: isCall ? 'tool-calls' : 'stop' };
    const finish = { type: 'finish', finishReason, usage: { inputTokens: {}, outputTokens: {} } };
    return { stream: ReadableStream.from([...(isCall ? call : text), finish]) };
  }
  const model = { specificationVersion: 'v3', provider: 'scripted', modelId: 'scripted', supportedUrls: {}, doStream };
  const tools = { look: tool({ inputSchema: jsonSchema({ type: 'object' }), execute: () => 'seen' }) };
  return async () => {
    await insert([toUI({ role: 'user', content: [{ text: 'go' }] })]);
    const { rows } = await db.query('select message from messages order by key');
    const messages = await convertToModelMessages(rows.map(({ message }) => message));
    const response = streamText({
      model,
      tools,
      messages,
      stopWhen: stepCountIs(ROUNDS + 1),
    }).toUIMessageStreamResponse({
      onFinish: ({ responseMessage }) => insert([responseMessage]),
    });
    assert.match(await response.text(), /Done\./);
  };
}
