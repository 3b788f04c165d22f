// One instance that runs jobs, as a process of its own. A job is 40 tool calls, and RUNS_FILE gets a line for each start.
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { getRequestListener } from '@hono/node-server';
import { genkit, z } from 'genkit/beta';
import { postgresStore } from 'genkit-chat-transport/postgres';
import { createChatServer } from 'genkit-chat-transport/server';
import pg from 'pg';

const { DATABASE_URL, RUNS_FILE, HEARTBEAT_MS } = process.env;
const STEPS = 40;

const chats = createChatServer({
  store: postgresStore(new pg.Pool({ connectionString: DATABASE_URL, max: 5 })),
  authenticate: () => ({ userId: 'ann' }),
  heartbeatMs: Number(HEARTBEAT_MS),
  // Here a job is not to blame for the deaths of its instances.
  recovery: { maxAttempts: 100 },
  onError() {},
});
const ai = genkit({});

const toolNamed = (name) =>
  ai.defineTool(
    { name, description: name, inputSchema: z.any(), metadata: { idempotent: name === 'idempotent' } },
    async ({ step }) => {
      const { chatId, key } = chats.currentCall();
      appendFileSync(RUNS_FILE, `${JSON.stringify({ chatId, step, key })}\n`);
      await sleep(40);
      return key;
    },
  );

const model = ai.defineModel({ name: 'scripted', apiVersion: 'v2' }, async ({ messages }, { sendChunk }) => {
  const step = messages.filter(({ role }) => role === 'tool').length;
  const text = { text: step < STEPS ? `${step} ` : 'done' };
  sendChunk({ content: [text] });
  await sleep(20);
  const calls = step < STEPS ? [{ toolRequest: { name: step % 2 ? 'idempotent' : 'plain', input: { step } } }] : [];
  return { message: { role: 'model', content: [text, ...calls] }, finishReason: 'stop' };
});

const tools = ['plain', 'idempotent'].map(toolNamed);
const agent = ai.defineAgent({
  name: 'agent',
  model,
  tools,
  maxTurns: 50,
  store: chats.store,
  use: chats.middleware(),
});
const handler = chats.handler(agent);
chats.supervise({ timeoutMs: 100 });

/** `/job/<id>` is a webhook. */
async function route(request) {
  const [, chatId] = /\/job\/(.*)/.exec(request.url) ?? [];
  if (!chatId) {
    return handler(request);
  }
  const sending = chats.send(chatId, { text: 'work' }, { agent, auth: { userId: 'ann' }, requestId: 'once' });
  return new Response(null, {
    status: await sending.then(
      () => 204,
      () => 503,
    ),
  });
}

const server = createServer(getRequestListener(route, { overrideGlobalObjects: false }));
server.listen(0, '127.0.0.1', () => process.send(server.address().port));
process.on('disconnect', () => process.exit());
