// The recipes of the manual, run as well as compiled.

import { getInterrupt, restartInterrupt } from 'genkit-chat-transport';
import { Hono } from 'hono';
import { cors } from 'hono/cors';
import { expect, test } from 'vitest';
import { hold, request, require, responsesIn } from './support/agent';
import { as, byHeader, newTab, serveChats, serveHandler } from './support/chat-server';
import { importFromDocs } from './support/snippets';

const { generateMiddleware, z } = require('genkit');

test('a model picker holds for each round of tools', async () => {
  const pickModel = generateMiddleware({ name: 'pickModel' }, () => ({
    generate(envelope, context, next) {
      const model = server.ai.currentContext()?.body?.model ?? envelope.request.model;
      return next({ ...envelope, request: { ...envelope.request, model } }, context);
    },
  }));
  const replies = [request('identity', { value: 1 }), { text: 'From the smart one.' }];
  const moreTools = (ai) => {
    ai.defineModel({ name: 'smart' }, async () => ({ message: { role: 'model', content: [replies.shift()] } }));
    return [];
  };
  const server = await serveChats(['From the usual one.'], { use: [pickModel()], agent: { moreTools } });
  const chat = newTab(server);
  await chat.sendMessage({ text: 'q1' }, { body: { model: 'smart' } });
  expect(chat.answer).toBe('From the smart one.');
  await chat.say('q2');
  expect(chat.answer).toBe('From the usual one.');
});

test('an edit that comes with a restart is what the tool does, and what the model is told', async () => {
  const moreTools = (ai) => [
    ai.defineTool({ name: 'sendEmail', description: '', inputSchema: z.any() }, async (_, { interrupt, resumed }) =>
      resumed ? { sent: resumed } : interrupt(),
    ),
  ];
  const server = await serveChats([request('sendEmail', { to: 'ann' }), 'Sent.'], { agent: { moreTools } });
  const chat = await newTab(server).say('mail');
  await chat.respond(chat.cards[0], { output: restartInterrupt({ to: 'bob' }) });
  expect(responsesIn(server.prompts[1])).toMatchObject([{ output: { sent: { to: 'bob' } } }]);
});

test('one Hono route with CORS serves turns and the paths below', async () => {
  const server = await serveChats(['Hello.'], { authenticate: byHeader });
  const origin = 'https://app.example.com';
  const app = new Hono()
    .use('/api/chat/*', cors({ origin, exposeHeaders: ['x-genkit-stream-id', 'x-genkit-chat-heartbeat'] }))
    .post('/api/chat/*', (context) => server.handler(context.req.raw));
  const allowed = [];
  const fetch = async (url, init) => {
    const response = await app.request(url, { ...init, headers: { ...init.headers, origin } });
    allowed.push(response.headers.get('access-control-allow-origin'));
    return response;
  };
  const chat = await newTab({ url: '/api/chat' }, { ...as('ann'), fetch }).say('hi');
  expect((await chat.via.loadChat(chat.id)).messages).toHaveLength(2);
  expect(allowed).toEqual([origin, origin]);
});

/** The tools of Getting started, on a test's own Genkit. */
const toolsOn = (ai) =>
  importFromDocs('docs/getting-started.md', "export * from '@/lib/tools'", { '@/lib/ai': { ai } });

test("a sub-agent's approvals reach the user through the card of the tool that runs it", async () => {
  const transfers = [5, 7].map((dollars) => request('transfer', { dollars }));
  const { ai, model, chats, prompts } = await serveChats(
    [request('askClerk', { task: 'bills' }), ...transfers, 'Sent.', 'Done.'],
    { needsApproval: ['transfer'] },
  );
  ai.registry.registerValue('defaultModel', 'defaultModel', model);
  const given = { '@/lib/ai': { ai }, '@/lib/chats': { chats }, '@/lib/tools': { ...(await toolsOn(ai)) } };
  const { askClerk } = await importFromDocs('docs/tools.md', "export * from '@/lib/clerk'", given);
  const agent = ai.defineAgent({ name: 'boss', tools: [askClerk], store: chats.store, use: chats.middleware() });
  const chat = await newTab(await serveHandler(chats.handler(agent)), { needsApproval: ['askClerk'] }).say(
    'pay my bills',
  );
  for (const dollars of [5, 7]) {
    expect(getInterrupt(chat.cards[0]).calls).toMatchObject([{ name: 'transfer', input: { dollars } }]);
    await chat.decide(chat.cards[0], { approved: true });
  }
  expect([chat.cards[0].output, chat.answer]).toEqual(['Sent.', 'Done.']);
  expect(responsesIn(prompts[3]).map(({ output }) => output)).toEqual(['Sent $5', 'Sent $7']);
});

test('structured output can be read while it streams', async () => {
  const { Plan, planSoFar } = await importFromDocs('docs/generative-ui.md', "export * from '@/lib/plan'");
  const pause = hold();
  const start = '{"title":"Tea","steps":["Boil","Po';
  const chat = newTab(await serveChats([[start, pause, 'ur"]}']], { agent: { output: { schema: Plan } } }));
  const turn = chat.say('plan');
  await chat.shows(start);
  expect(await planSoFar(chat.answer)).toEqual({ title: 'Tea', steps: ['Boil', 'Po'] });
  pause.release();
  await turn;
  expect(await planSoFar(chat.answer)).toEqual({ title: 'Tea', steps: ['Boil', 'Pour'] });
});

// This one is a test itself. It runs on the `ai` of Getting started, which has no key here.
const { ai: keyless } = await importFromDocs(
  'docs/getting-started.md',
  "export * from '@/lib/ai'",
  {},
  { define: { 'process.env.GEMINI_API_KEY': '""' } },
);
await importFromDocs('docs/testing.md', "import '@/test/chat.test'", {
  '@/lib/ai': { ai: keyless },
  '@/lib/tools': { ...(await toolsOn(keyless)) },
});
