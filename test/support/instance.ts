// One instance of an app, as a process of its own. It sends its port to its parent, and appends each start of its tool to RUNS_FILE.
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { getRequestListener } from '@hono/node-server';
import { genkit, z } from 'genkit/beta';
import { postgresStore } from 'genkit-chat-transport/postgres';
import { createChatServer } from 'genkit-chat-transport/server';
import pg from 'pg';

const { DATABASE_URL, RUNS_FILE, HEARTBEAT_MS } = process.env;

// The pool has no error listener of its own: the store has to keep a dying connection from ending the process.
const chats = createChatServer({
  store: postgresStore(new pg.Pool({ connectionString: DATABASE_URL, max: 5 })),
  authenticate: () => ({ userId: 'ann' }),
  heartbeatMs: Number(HEARTBEAT_MS),
  onError() {},
});
const ai = genkit({});

const pay = ai.defineTool({ name: 'pay', description: 'pay', inputSchema: z.any() }, async ({ bill }, context) => {
  if (!context.resumed) {
    context.interrupt();
  }
  appendFileSync(RUNS_FILE, `${bill}\n`);
  await sleep(bill.includes('slowly') ? 1500 : 20);
  return 'paid';
});

/** It asks to pay for a question that begins with "pay", and talks until it is stopped for one with "endless". */
const model = ai.defineModel(
  { name: 'scripted', apiVersion: 'v2' },
  async ({ messages }, { sendChunk, abortSignal }) => {
    const question = messages.at(-1).content.findLast((part) => part.text)?.text ?? '';
    if (question.startsWith('pay')) {
      const content = [{ toolRequest: { name: 'pay', input: { bill: question } } }];
      return { message: { role: 'model', content }, finishReason: 'stop' };
    }
    const length = question.startsWith('endless') ? Infinity : 5;
    for (let count = 0; count < length; count++) {
      sendChunk({ content: [{ text: 'word ' }] });
      await sleep(20, undefined, { signal: abortSignal });
    }
    return { message: { role: 'model', content: [{ text: 'word '.repeat(length) }] }, finishReason: 'stop' };
  },
);

const agent = ai.defineAgent({ name: 'agent', model, tools: [pay], store: chats.store, use: chats.middleware() });
const server = createServer(getRequestListener(chats.handler(agent), { overrideGlobalObjects: false }));
server.listen(0, '127.0.0.1', () => process.send(server.address().port));
process.on('disconnect', () => process.exit());
