// What a team would write on the AI SDK alone: `streamText` and a table of messages. It neither resumes nor survives a crash.
import assert from 'node:assert/strict';
import { convertToModelMessages, jsonSchema, stepCountIs, streamText, tool } from 'ai';
import { db } from './database.mjs';
import { ANSWER, atModelPace, everydayRound, historyOf, wantsTool } from './turn-work.mjs';

const toUI = ({ role, content: [{ text }] }) => ({
  role: role === 'model' ? 'assistant' : role,
  parts: [{ type: 'text', text }],
});
const insert = (chatId, messages) =>
  db.query('insert into messages (chat, message) select $1, json_array_elements($2::text::json)', [
    chatId,
    JSON.stringify(messages),
  ]);
const finish = (unified) => ({
  type: 'finish',
  finishReason: { unified },
  usage: { inputTokens: {}, outputTokens: {} },
});
const tools = { look: tool({ inputSchema: jsonSchema({ type: 'object' }), execute: () => 'seen' }) };

await db.query('create table messages (key serial primary key, chat text, message json)');
await db.query('create index on messages (chat, key)');

/** Gives a function that runs one turn, and gives the response's text. */
async function chatOf(turns, toolRounds, tokens) {
  async function* reply(prompt) {
    if (wantsTool(prompt, toolRounds)) {
      yield { type: 'tool-call', toolCallId: crypto.randomUUID(), toolName: 'look', input: '{}' };
      return yield finish('tool-calls');
    }
    yield { type: 'text-start', id: 'text' };
    for await (const delta of tokens()) {
      yield { type: 'text-delta', id: 'text', delta };
    }
    yield { type: 'text-end', id: 'text' };
    yield finish('stop');
  }
  const doStream = async ({ prompt }) => ({ stream: ReadableStream.from(reply(prompt)) });
  const model = { specificationVersion: 'v3', provider: 'scripted', modelId: 'scripted', supportedUrls: {}, doStream };
  const chatId = crypto.randomUUID();
  await insert(chatId, historyOf(turns).map(toUI));

  return async () => {
    await insert(chatId, [toUI({ role: 'user', content: [{ text: 'go' }] })]);
    const { rows } = await db.query('select message from messages where chat = $1 order by key', [chatId]);
    const messages = await convertToModelMessages(rows.map(({ message }) => message));
    return streamText({ model, tools, messages, stopWhen: stepCountIs(toolRounds + 1) })
      .toUIMessageStreamResponse({ onFinish: ({ responseMessage }) => insert(chatId, [responseMessage]) })
      .text();
  };
}

export async function lateTurn() {
  const ask = await chatOf(1000, 3, () => [ANSWER]);
  return async () => assert((await ask()).includes(ANSWER));
}

export const everydayTurns = () => everydayRound(() => chatOf(20, 1, atModelPace));
