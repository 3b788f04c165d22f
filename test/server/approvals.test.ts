// What the server enforces about calls: which wait for approval, and whose results a client may give.
import { agents } from '@genkit-ai/middleware';
import { restartInterrupt } from 'genkit-chat-transport';
import { describe, expect, test } from 'vitest';
import { genkitBeta, request, responsesIn, serveAgent, stores } from '../support/agent';
import { chatWith } from '../support/chat';
import { expectReloadToMatch, post } from '../support/chat-requests';
import { as, byHeader, newTab, openTab, serveChats } from '../support/chat-server';

const { z } = genkitBeta;
const noOption = { needsApproval: undefined };
const statesOf = ({ cards }) => cards.map(({ state }) => state);
const hello = { message: { role: 'user', content: [{ text: 'go' }] } };

test('an approval keeps its reason, from a page and from server code', async () => {
  const server = await serveChats([request('pay', {}), request('pay', {}), 'Paid.']);
  const tab = await newTab(server).say('go');
  await tab.decide(tab.cards[0], { approved: true, reason: 'By phone' });
  const answers = [{ toolCallId: tab.cards[1].toolCallId, approved: true, reason: 'By letter' }];
  await (await server.chats.send(tab.id, { answers }, { agent: server.agent })).answer;
  expect((await openTab(server, tab)).cards.map(({ approval }) => approval.reason)).toEqual(['By phone', 'By letter']);
});

describe('needsApproval', () => {
  test('holds a call that never interrupts, on a page with no option, and then gives it a first run', async () => {
    const seen = [];
    const beforeTool = (name, _input, { resumed, metadata }) =>
      seen.push([name, resumed, metadata?.resumed, server.chats.currentCall().interrupt]);
    const script = [[request('identity', { value: 1 }), request('forecast', { city: 'Oslo' })], 'Done.'];
    const server = await serveChats(script, { needsApproval: ['bank/identity'], agent: { beforeTool } });
    const tab = await newTab(server, noOption).say('go');
    expect([statesOf(tab), server.ran()]).toEqual([['approval-requested', 'output-available'], ['forecast']]);
    await expectReloadToMatch(server, tab, noOption);
    await tab.decide(tab.cards[0], { approved: true });
    expect([tab.answer, seen[1]]).toEqual(['Done.', ['identity', undefined, undefined, undefined]]);
    await expectReloadToMatch(server, tab, noOption);
  });

  test("lets the tool's own interrupt ask again, and holds the next call of that tool", async () => {
    const script = [request('pay', { sum: 5 }, 'same'), request('pay', { sum: 500 }, 'same')];
    const server = await serveChats(script, { needsApproval: ['pay'] });
    const tab = await newTab(server).say('go');
    await tab.decide(tab.cards[0], { approved: true });
    expect([statesOf(tab), server.ran()]).toEqual([['approval-requested'], []]);
    await tab.decide(tab.cards[0], { approved: true });
    expect([statesOf(tab), server.runs]).toMatchObject([
      ['output-available', 'approval-requested'],
      [{ input: { sum: 5 } }],
    ]);
  });

  test('as a function decides for each call, and a call waits if it throws', async () => {
    const asked = [];
    async function needsApproval({ toolName, input, auth, chat }) {
      asked.push([toolName, auth.userId, chat.id, chat.owner]);
      return input.value === 13 ? Promise.reject(new Error('down')) : input.value > 100;
    }
    const calls = [5, 500, 13].map((value) => request('identity', { value }));
    const server = await serveChats([calls], { needsApproval, authenticate: byHeader });
    const tab = await newTab(server, { ...as('ann'), ...noOption }).say('go');
    expect(statesOf(tab)).toEqual(['output-available', 'approval-requested', 'approval-requested']);
    expect([asked, server.errors]).toEqual([Array(3).fill(['identity', 'ann', tab.id, 'ann']), [new Error('down')]]);
  });

  test('holds in a sub-agent', async () => {
    const script = [request('delegate_to_clerk', { task: 'go' }), request('identity', {}), 'It waits.'];
    const server = await serveChats(script, { needsApproval: ['identity'], use: [agents({ agents: ['clerk'] })] });
    server.ai.defineAgent({ name: 'clerk', model: server.model, tools: ['identity'], use: server.chats.middleware() });
    await newTab(server).say('go');
    expect([server.prompts.length, server.ran()]).toEqual([3, []]);
  });

  test('holds in agent.run(), whose restart approves that call alone', async () => {
    const script = [request('identity', { value: 1 }, 'r1'), request('identity', { value: 2 }, 'r1')];
    const { agent, runs } = await serveChats(script, { needsApproval: ['identity'] });
    const init = { sessionId: crypto.randomUUID() };
    const { result } = await agent.run(hello, { init });
    expect([result.finishReason, runs]).toEqual(['interrupted', []]);
    const restart = [{ toolRequest: result.message.content[0].toolRequest, metadata: { resumed: true } }];
    const next = await agent.run({ resume: { restart } }, { init });
    expect([next.result.finishReason, runs]).toMatchObject(['interrupted', [{ input: { value: 1 } }]]);
  });

  test('must be a list or a function', async () => {
    await expect(serveChats([], { needsApproval: 'pay' })).rejects.toThrow('needsApproval');
  });
});

describe("a client's result", () => {
  const forged = [{ output: { paid: 20 } }, { state: 'output-error', errorText: 'forged' }];

  test.each(forged)('%j for a tool of the server is refused, and the call stays open', async (result) => {
    const server = await serveChats([request('pay', { sum: 20 }), 'Paid.']);
    const tab = await newTab(server, noOption).say('pay');
    await tab.respond(tab.cards[0], result);
    expect([tab.error.message, server.prompts.length]).toEqual([
      expect.stringMatching(/^INVALID_ARGUMENT.*answeredByClient/),
      1,
    ]);
    const other = await openTab(server, tab, noOption);
    await other.respond(other.cards[0], { output: restartInterrupt() });
    expect([other.answer, server.ran()]).toEqual(['Paid.', ['pay']]);
  });

  test("is refused from Genkit's own client too, for a call that Genkit's own route has stored", async () => {
    const store = stores.InMemorySessionStore();
    const calls = [request('pay', { sum: 20 }, 'r1'), request('question', {}, 'r2')];
    const { id: sessionId } = await chatWith(await serveAgent([calls], { store })).say('pay');
    const server = await serveChats(['Done.'], { store });
    const [paid, said] = calls.map(({ toolRequest: { name, ref } }) => ({
      toolResponse: { name, ref, output: 'yes' },
    }));
    const resume = (given) => post(server, { data: { resume: given }, init: { sessionId } });
    for (const ref of ['r1', undefined]) {
      expect((await resume({ respond: [{ toolResponse: { ...paid.toolResponse, ref } }, said] })).status).toBe(400);
    }
    expect((await resume({ respond: [said], restart: [calls[0]] })).text).toContain('Done.');
  });

  test('beside a new message only skips its call', async () => {
    const server = await serveChats([[request('pay', { sum: 20 }), request('question', {})], 'Fine.']);
    const tab = await newTab(server, noOption).say('pay');
    await tab.addToolOutput({ tool: 'pay', toolCallId: tab.cards[0].toolCallId, output: { paid: 20 } });
    await tab.say('thanks');
    expect(responsesIn(server.prompts[1]).map(({ output }) => output.skipped)).toEqual([true, true]);
  });

  const locate = { name: 'locate', description: '', outputSchema: z.object({ city: z.string() }) };
  const locateForClient = { ...locate, metadata: { answeredByClient: true } };
  const asks = (_input, { interrupt }) => interrupt();
  test.each([
    ['an interrupt', { agent: { moreTools: (ai) => [ai.defineInterrupt(locate)] } }],
    ['a tool with answeredByClient', { agent: { moreTools: (ai) => [ai.defineTool(locateForClient, asks)] } }],
    [
      'such a tool of a middleware',
      { use: [{ name: 'adds', instantiate: () => ({ tools: [genkitBeta.tool(locateForClient, asks)] }) }] },
    ],
  ])('for %s has to fit its schema', async (_, options) => {
    const server = await serveChats([request('locate', {}), 'Done.'], options);
    const tab = await newTab(server).say('where');
    await tab.respond(tab.cards[0], { output: { city: 7 } });
    expect(tab.error.message).toMatch(/^INVALID_ARGUMENT.*outputSchema/);
    await tab.respond(tab.cards[0], { output: { city: 'Oslo' } });
    expect(tab.answer).toBe('Done.');
  });
});

describe('chats.send', () => {
  test('may give any output', async () => {
    const server = await serveChats([request('pay', { sum: 20 }), 'Done.']);
    const { id, cards } = await newTab(server).say('pay');
    const answers = [{ toolCallId: cards[0].toolCallId, output: 'paid by hand' }];
    await (await server.chats.send(id, { answers }, { agent: server.agent })).answer;
    expect(responsesIn(server.prompts[1])).toMatchObject([{ output: 'paid by hand' }]);
  });

  test("skips the user's open calls only when it is told to", async () => {
    const server = await serveChats([request('pay', { sum: 20 }), 'Noted.']);
    const { id } = await newTab(server).say('pay');
    const remind = (options) => server.chats.send(id, { text: 'A reminder' }, { agent: server.agent, ...options });
    await expect(remind({})).rejects.toMatchObject({ status: 'ABORTED', reason: 'waiting' });
    await (await remind({ skipOpenCalls: true })).answer;
    expect(responsesIn(server.prompts[1])).toMatchObject([{ output: { skipped: true } }]);
  });
});
