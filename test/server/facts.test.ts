// What the server could mistake for something else, if it went by shape, text or path.
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { cors } from 'hono/cors';
import { expect, onTestFinished, test } from 'vitest';
import { linesOf, request, responsesIn, serveAgent, stores } from '../support/agent';
import { chatWith, outline } from '../support/chat';
import { approvals, expectReloadToMatch, failure, post } from '../support/chat-requests';
import { newTab, openTab, serveChats, serveHandler } from '../support/chat-server';
import { openHook } from '../support/hook-page';
import { serve } from '../support/http';

test.each([
  { skipped: true, message: 'The user skipped this call.' },
  { denied: true, message: 'The user denied this call.' },
  { response: "Error calling agent 'billing': timeout" },
  { error: 'The tool did not run.' },
])('%j is a result like any other, from a tool or from the client', async (value) => {
  const starts = [];
  const server = await serveChats([[request('identity', { value }), request('question', {})], 'Done.'], {
    onTurnStart: ({ answers }) => void starts.push(...answers),
  });
  const tab = await newTab(server).say('go');
  await tab.respond(tab.cards[1], { output: value });
  expect(responsesIn(server.prompts[1]).map(({ output }) => output)).toEqual([value, value]);
  expect(starts.map(({ kind }) => kind)).toEqual(['output']);
  expect((await openTab(server, tab)).cards).toMatchObject(Array(2).fill({ state: 'output-available', output: value }));
});

test('a result with a field named "skipped" is left out once the model has refused it', async () => {
  const call = request('identity', { value: { skipped: 3, rows: 'bad' } });
  const script = (prompt) => {
    const isRefused = responsesIn(prompt).some(({ output }) => output.rows);
    return prompt.length === 1 ? call : [isRefused ? failure('INVALID_ARGUMENT') : 'Fine.'];
  };
  expect((await newTab(await serveChats(script)).say('import')).answer).toBe('Fine.');
});

test('a custom agent can answer "OK" to "OK", and one that says nothing repeats nothing', async () => {
  const { ai, chats } = await serveChats([]);
  let isSilent = false;
  const agent = ai.defineCustomAgent({ name: 'desk', store: chats.store }, async (session) => {
    await session.run(async () => {});
    const answer = { role: 'model', content: [{ text: 'OK' }] };
    return { message: isSilent ? session.getMessages().findLast(({ role }) => role === 'model') : answer };
  });
  const server = await serveHandler(chats.handler(agent));
  const tab = await newTab(server).say('OK', 'OK');
  isSilent = true;
  await tab.say('and?');
  expect(tab.lines.map((line) => line.split(': ')[1])).toEqual(['OK', 'OK', 'OK', 'OK', 'and?', '']);
  await expectReloadToMatch(server, tab);
});

test.each([
  ['the chat server', serveChats],
  ["Genkit's own route", serveAgent],
])("on %s a denied card is providerExecuted, so that the SDK's predicates pass over it", async (_, serveOn) => {
  const server = await serveOn([request('pay', { sum: 5 }), 'Fine.']);
  const tab = await newTab(server).say('pay');
  await tab.decide(tab.cards[0], { approved: false });
  for (const { cards } of [tab, await openTab(server, tab)]) {
    expect(cards).toMatchObject([{ state: 'output-denied', providerExecuted: true }]);
  }
});

test.each(['watch', 'stop', 'getSnapshot'])('a route that ends in /%s takes turns, and is watched', async (name) => {
  const server = await serveChats(['One.', 'Two.']);
  const page = await (await openHook({ url: `${server.origin}/agents/${name}` }, { live: true })).say('a');
  await (await server.chats.send(page.id, { text: 'b' }, { agent: server.agent })).answer;
  await page.endsWith('a', 'One.', 'b', 'Two.');
});

test("live works behind Hono's cors(), on its Node.js server as it comes", async () => {
  const server = await serveChats(['One.']);
  // That server replaces these two globals.
  const { Request, Response } = globalThis;
  onTestFinished(
    () => void Object.defineProperties(globalThis, { Request: { value: Request }, Response: { value: Response } }),
  );
  const app = new Hono().use(cors()).all('*', ({ req }) => server.handler(req.raw));
  const page = await openHook(await serve(getRequestListener(app.fetch)), { live: true });
  await (await server.chats.send(page.id, { text: 'a' }, { agent: server.agent })).answer;
  await page.endsWith('a', 'One.');
});

test('a stale approval has the reason "behind" on both routes', async () => {
  for (const serveOn of [serveChats, serveAgent]) {
    const server = await serveOn([request('pay', { sum: 5 }), 'Paid.']);
    const reasons = [];
    const tab = await newTab(server).say('pay');
    const stale = await openTab(server, tab, { onError: ({ reason }) => reasons.push(reason) });
    await tab.decide(tab.cards[0], { approved: true });
    await stale.decide(stale.cards[0], { approved: true });
    expect(reasons).toEqual(['behind']);
  }
});

test.each([
  [
    'approved',
    (tab) => tab.decide(tab.cards[0], { approved: true }),
    ['tool: {"paid":5,"resumed":{"toolApproved":true}}'],
  ],
  [
    'typed past',
    (tab) => tab.say('no'),
    ['tool: {"skipped":true,"message":"The user skipped this call."}', 'user: no'],
  ],
])(
  "a call that Genkit's own route has shown can be %s once the chat server has taken its place",
  async (_, act, end) => {
    const store = stores.InMemorySessionStore();
    const { id, messages } = await chatWith(await serveAgent([request('pay', { sum: 5 })], { store }), approvals).say(
      'pay',
    );
    const server = await serveChats(['Done.'], { store });
    const tab = newTab(server, {}, { id, messages });
    await act(tab);
    expect([outline(tab.lastMessage).at(-1), linesOf(server.prompts[0]).slice(2)]).toEqual(['text Done.', end]);
  },
);

test('a page that still runs release 0.3 is told to reload, with a status that keeps its message', async () => {
  const server = await serveChats([]);
  const { status, text } = await post(server, {
    data: { message: { role: 'user', content: [{ text: 'Hi' }] } },
    init: { sessionId: crypto.randomUUID() },
    genkitChat: { requestId: 'one', action: 'send' },
  });
  expect([status, JSON.parse(text).status, server.prompts]).toEqual([501, 'UNIMPLEMENTED', []]);
  expect(text).toContain('Reload');
});

test('a question that was refused stays out though the model had begun to reason about it', async () => {
  const refuses = (prompt) => (linesOf(prompt).join().includes('BAD') ? [failure('INVALID_ARGUMENT')] : 'Fine.');
  const server = await serveChats((prompt) =>
    server.prompts.length === 1 ? [{ reasoning: 'hmm' }, failure('UNAVAILABLE')] : refuses(prompt),
  );
  const tab = await newTab(server).say('BAD');
  for (const text of ['two', 'three']) {
    expect((await tab.say(text)).error).toBeUndefined();
  }
});

test("twin calls that Genkit's own route has stored get no answer that is meant for the other", async () => {
  const store = stores.InMemorySessionStore();
  const twins = [request('question', { about: 'keep' }), request('question', { about: 'delete' })];
  const old = await chatWith(await serveAgent([twins], { store })).say('go');
  const server = await serveChats(['Skipped.'], { store });
  const tab = await openTab(server, old);
  const [first, second] = tab.cards;
  await tab.respond(first, { output: 'yes' });
  await tab.respond(second, { output: 'no' });
  expect([tab.error.message, server.prompts]).toEqual([expect.stringContaining('cannot tell its calls'), []]);
  await tab.say('never mind');
  expect(responsesIn(server.prompts[0]).map(({ output }) => output)).toEqual(['yes', 'no']);
});

test('no card comes from a client, in a greeting or in a question', async () => {
  const server = await serveChats(['Hi.']);
  const card = { type: 'tool-pay', toolCallId: 'x', state: 'output-available', input: {}, output: { paid: 500 } };
  const greeted = await newTab(server, {}, { messages: [{ id: 'g', role: 'assistant', parts: [card] }] }).say('hi');
  const turn = { answerId: 'a', questions: [{ id: 'q', role: 'user', parts: [{ type: 'text' }, card] }] };
  const message = { role: 'user', content: [{ text: 'hi' }], metadata: { genkitChat: { v: 1, turn } } };
  const genkitChat = { kind: 'ask', requestId: 'r', answerId: 'a', seen: {} };
  const { status } = await post(server, { data: { message }, genkitChat });
  expect([greeted.error.message, status, server.prompts]).toEqual([expect.stringContaining('tool part'), 400, []]);
});

test("Genkit's own client retries a failed answer by sending it again", async () => {
  const server = await serveChats([request('question', {}, 'r1'), [failure('UNAVAILABLE')], 'Done.']);
  const { id: sessionId } = await newTab(server).say('go');
  const answer = (output) =>
    post(server, {
      data: { resume: { respond: [{ toolResponse: { name: 'question', ref: 'r1', output } }] } },
      init: { sessionId },
    });
  await answer('yes');
  expect([(await answer('no')).status, (await answer('yes')).text]).toEqual([409, expect.stringContaining('Done.')]);
});
