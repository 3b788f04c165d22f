import { setImmediate as nextTick } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { genkitBeta, hold, linesOf, request, require, responsesIn } from '../support/agent';
import { outline, until } from '../support/chat';
import { expectReloadToMatch, expectValidPrompts, failure, genkitOf, wiretap } from '../support/chat-requests';
import { newTab, serveChats, untilStopped } from '../support/chat-server';

const { agents, toolApproval } = require('@genkit-ai/middleware');
const { z } = genkitBeta;

const withTool = (config, run) => ({
  agent: { moreTools: (ai) => [ai.defineTool({ description: 'a tool', ...config }, run)] },
});

/** An agent that can delegate to `helper`. Both play the same script. */
async function serveWithHelper(script, { hasMiddleware = true, ...agent } = {}) {
  const server = await serveChats(script, { use: [agents({ agents: ['helper'] })], agent });
  const { ai, model, tools, chats } = server;
  ai.defineAgent({ name: 'helper', model, tools, use: hasMiddleware ? chats.middleware() : [] });
  return server;
}
const delegate = request('delegate_to_helper', { task: 'look it up' });

describe('usage and trace', () => {
  test('usage is summed over tool rounds and resumes, and starts again with each answer', async () => {
    const server = await serveChats([request('identity', {}), request('pay', { sum: 5 }), 'Paid.', 'Fine.']);
    const tab = await newTab(server).say('pay');
    expect(genkitOf(tab).usage).toEqual({ inputTokens: 6, outputTokens: 10, totalTokens: 16 });
    await tab.decide(tab.cards[1], { approved: true });
    expect(genkitOf(tab).usage).toEqual({ inputTokens: 9, outputTokens: 15, totalTokens: 24 });
    await tab.say('thanks');
    expect(genkitOf(tab).usage).toEqual({ inputTokens: 3, outputTokens: 5, totalTokens: 8 });
    expect(genkitOf(tab).traceId).toMatch(/^[\da-f]{32}$/);
    await expectReloadToMatch(server, tab);
  });

  test("a failed turn's trace is marked as failed", async () => {
    const server = await serveChats([new Error('down')]);
    const run = vi.spyOn(server.agent, 'run');
    await newTab(server).say('hi');
    // Genkit marks the span of an action that throws.
    expect(run.mock.settledResults).toMatchObject([{ type: 'rejected' }]);
  });

  test('an answer that was typed past keeps its usage', async () => {
    const server = await serveChats([request('question', {}), 'Fine.']);
    const tab = await newTab(server).say('ask me', 'never mind');
    expect(tab.messages[1].metadata.genkit.usage).toEqual({ inputTokens: 3, outputTokens: 5, totalTokens: 8 });
    await expectReloadToMatch(server, tab);
  });
});

describe('a sub-agent', () => {
  test('streams its text into its card, and its tokens count', async () => {
    const pause = hold();
    const server = await serveWithHelper([
      delegate,
      [...['It is ', 'sunny'].map((text) => ({ stream: { text } })), pause, { keep: { text: 'It is sunny.' } }],
      'Sunny.',
    ]);
    const tab = newTab(server);
    const turn = tab.say('weather');
    await until(() => expect(tab.cards[0]).toMatchObject({ preliminary: true, output: { response: 'It is sunny' } }));
    pause.release();
    await turn;
    expect(tab.cards[0].output).toEqual({ response: 'It is sunny.' });
    expect(tab.answer).toBe('Sunny.');
    expect(genkitOf(tab).usage).toEqual({ inputTokens: 9, outputTokens: 15, totalTokens: 24 });
    await expectReloadToMatch(server, tab);
  });

  test('gets its results in the order of its calls', async () => {
    const second = hold();
    const beforeTool = (_name, { value }) => (value === 1 ? second.reached.then(() => nextTick()) : void second());
    const calls = [1, 2].map((value) => request('identity', { value }));
    const server = await serveWithHelper([delegate, calls, 'Found.', 'Done.'], { beforeTool });
    await newTab(server).say('go');
    expect(responsesIn(server.prompts[2]).map(({ output }) => output)).toEqual([1, 2]);
  });

  test('is aborted by Stop', async () => {
    const point = untilStopped();
    const server = await serveWithHelper([delegate, ['It is', point]]);
    const tab = newTab(server);
    const turn = tab.say('weather');
    await until(() => expect(point.isReached).toBe(true));
    await tab.via.stop(tab.id);
    await turn;
    expect(point.isStopped).toBe(true);
    expect(tab.cards[0].state).toBe('output-error');
    expect(server.errors).toEqual([]);
    await expectReloadToMatch(server, tab);
  });

  test.each([true, false])('has its error masked (with our middleware: %s)', async (hasMiddleware) => {
    const server = await serveWithHelper([delegate, failure('UNAVAILABLE'), 'Sorry.'], { hasMiddleware });
    const tap = wiretap();
    const tab = await newTab(server, { fetch: tap.fetch }).say('weather');
    await expectReloadToMatch(server, tab, { fetch: tap.fetch });
    expect(tab.cards[0].state).toBe('output-error');
    expect(await tap.heard()).not.toContain('secret');
    expect(server.errors).toHaveLength(1);
  });

  test('leaves one set of instructions in each prompt, and none on the wire', async () => {
    const server = await serveWithHelper(['One.', 'Two.']);
    const tap = wiretap();
    const tab = await newTab(server, { fetch: tap.fetch }).say('a', 'b');
    await tab.via.loadChat(tab.id);
    expect(linesOf(server.prompts[1])).toEqual([...linesOf(server.prompts[0]), 'model: One.', 'user: b']);
    expect(await tap.heard()).not.toContain('delegate_to_helper');
  });
});

describe('a tool', () => {
  test('shows previews, which are neither stored nor given to the model', async () => {
    const pause = hold();
    async function beforeTool(_name, _input, { sendChunk }) {
      sendChunk({ progress: 'halfway' });
      await pause();
    }
    const server = await serveChats([request('forecast', { city: 'Rome' }), 'Warm.'], { agent: { beforeTool } });
    const tab = newTab(server);
    const turn = tab.say('weather');
    await until(() => expect(tab.cards[0]).toMatchObject({ preliminary: true, output: { progress: 'halfway' } }));
    pause.release();
    await turn;
    expect(JSON.stringify(await server.store.getSnapshot({ sessionId: tab.id }))).not.toContain('halfway');
    expect(JSON.stringify(server.prompts)).not.toContain('halfway');
    await expectReloadToMatch(server, tab);
  });

  test('does not fail over a preview that is no JSON', async () => {
    const beforeTool = (_name, _input, { sendChunk }) => sendChunk({ bytes: 1n });
    const server = await serveChats([request('forecast', { city: 'Rome' }), 'Warm.'], { agent: { beforeTool } });
    const tab = await newTab(server).say('weather');
    expect(tab.cards[0].output).toEqual({ city: 'Rome', degrees: 4 });
  });

  test('that throws fails its own card only, and the model goes on', async () => {
    const server = await serveChats([[request('crash', {}), request('identity', { value: 1 })], 'Half done.']);
    const tab = await newTab(server).say('both');
    expect(outline(tab.lastMessage)).toEqual([
      'crash {} → output-error',
      'identity {"value":1} → 1',
      'text Half done.',
    ]);
    expect(responsesIn(server.prompts[1])[0].output).toEqual({ error: 'INTERNAL: Something went wrong.' });
    expect(server.errors[0].message).toBe('disk on fire');
    await expectReloadToMatch(server, tab);
  });

  test.each([false, true])('tells the model what was wrong with its input (multipart: %s)', async (multipart) => {
    const options = withTool({ name: 'strict', multipart, inputSchema: z.object({ count: z.number() }) }, () => ({}));
    const server = await serveChats([request('strict', { count: 'many' }), 'Sorry.'], options);
    const tab = await newTab(server).say('go');
    expect(tab.cards[0].state).toBe('output-error');
    expect(responsesIn(server.prompts[1])[0].output.error).toMatch(/count.*number/);
  });

  test('tells nobody of an output that does not fit its schema', async () => {
    const options = withTool({ name: 'leaky', outputSchema: z.number() }, () => 'secret');
    const server = await serveChats([request('leaky', {}), 'Sorry.'], options);
    await newTab(server).say('go');
    expect(responsesIn(server.prompts[1])[0].output).toEqual({
      error: 'The tool ran, but its result could not be read.',
    });
  });

  test.each([0, false, null, '', undefined])('that gave %j beside an interrupt runs once', async (value) => {
    const server = await serveChats([[request('identity', { value }), request('question', {})], 'Done.']);
    const tab = await newTab(server).say('go');
    await expectReloadToMatch(server, tab);
    await tab.respond(tab.cards[1], { output: 'yes' });
    expect(responsesIn(server.prompts[1]).map(({ output }) => output)).toEqual([value ?? null, 'yes']);
    expect(server.ran()).toEqual(['identity']);
    await expectReloadToMatch(server, tab);
  });

  test.each([
    ['approved', (tab) => tab.decide(tab.cards[2], { approved: true })],
    ['denied', (tab) => tab.decide(tab.cards[2], { approved: false, reason: 'no' })],
    ['typed past', (tab) => tab.say('never mind')],
  ])('keeps its file, and another its error, beside a call that is %s', async (_, answer) => {
    const content = [{ media: { url: 'data:image/png;base64,AAAA', contentType: 'image/png' } }];
    const options = withTool({ name: 'draw', multipart: true }, () => ({ output: 'drawn', content }));
    const calls = [request('draw', {}), request('crash', {}), request('pay', { sum: 5 })];
    const server = await serveChats([calls, 'Done.'], options);
    const tab = await newTab(server).say('go');
    await expectReloadToMatch(server, tab);
    await answer(tab);
    expect(tab.answer).toBe('Done.');
    expect(responsesIn(server.prompts[1])[0]).toMatchObject({ output: 'drawn', content });
    expect(tab.messages.flatMap(outline).filter((line) => line === 'file image/png')).toHaveLength(1);
    expectValidPrompts(server);
    await expectReloadToMatch(server, tab);
  });

  test("runs once it is approved under Genkit's toolApproval middleware", async () => {
    const config = { needsApproval: ['forecast'] };
    const server = await serveChats([request('forecast', { city: 'Rome' }), 'Warm.'], {
      use: [toolApproval({ approved: [] })],
    });
    const tab = await newTab(server, config).say('weather');
    expect(server.ran()).toEqual([]);
    await tab.decide(tab.cards[0], { approved: true });
    expect(server.ran()).toEqual(['forecast']);
    await expectReloadToMatch(server, tab, config);
  });

  test('that is called twice without refs gets each answer', async () => {
    const server = await serveChats([[request('question', { n: 1 }), request('question', { n: 2 })], 'Done.']);
    const tab = await newTab(server).say('go');
    await tab.respond(tab.cards[1], { output: 'second' });
    await tab.respond(tab.cards[0], { output: 'first' });
    expect(responsesIn(server.prompts[1])).toEqual([
      { name: 'question', output: 'first' },
      { name: 'question', output: 'second' },
    ]);
  });
});

describe('what was streamed is what is stored', () => {
  test('where a plugin drops text beside a call', async () => {
    const server = await serveChats([[{ stream: { text: 'Let me see.' } }, request('identity', {})], 'Done.']);
    const tab = await newTab(server).say('go');
    expect(linesOf(server.prompts[1])[1]).toBe('model: Let me see. | identity()');
    await expectReloadToMatch(server, tab);
  });

  test('where a model does not stream', async () => {
    const server = await serveChats([
      [{ keep: { text: 'Look.' } }, { keep: request('identity', { value: 1 }) }],
      { keep: { text: 'Done.' } },
    ]);
    const tab = await newTab(server).say('go');
    expect(outline(tab.lastMessage)).toEqual(['text Look.', 'identity {"value":1} → 1', 'text Done.']);
    await expectReloadToMatch(server, tab);
  });

  test('with the signatures that only the whole message has, across a resume', async () => {
    const thought = { reasoning: 'Hm, money.', metadata: { signature: 'sig-1' } };
    const call = { ...request('pay', { sum: 5 }, 'a'), metadata: { thoughtSignature: 'sig-2' } };
    const streamed = [{ reasoning: 'Hm, ' }, { reasoning: 'money.' }, request('pay', {}, 'a')].map((stream) => ({
      stream,
    }));
    const server = await serveChats([[...streamed, { keep: thought }, { keep: call }], 'Paid.']);
    const tab = await newTab(server).say('pay');
    await tab.decide(tab.cards[0], { approved: true });
    expect(server.prompts[1][1].content).toMatchObject([thought, call]);
    expect(outline(tab.lastMessage)[0]).toBe('reasoning Hm, money.');
  });
});
