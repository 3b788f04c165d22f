import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { getInterrupt, restartInterrupt } from 'genkit-chat-transport';
import { createChatServer } from 'genkit-chat-transport/server';
import { describe, expect, test } from 'vitest';
import {
  defineAgent,
  genkitBeta,
  hold,
  linesOf,
  request,
  require,
  responsesIn,
  stores,
  tempFolder,
} from '../support/agent';
import { outline } from '../support/chat';
import { expectReloadToMatch, failure, genkitOf, loadedLines } from '../support/chat-requests';
import { as, byHeader, newTab, openTab, serveChats, serveHandler } from '../support/chat-server';
import { snippetsOf } from '../support/snippets';

const { z } = genkitBeta;
const says = (text) => ({ message: { role: 'user', content: [{ text }] } });

describe('an agent with an output schema', () => {
  const agent = { output: { schema: z.object({ steps: z.array(z.string()) }) } };

  test('answers in JSON text, and outside a turn too', async () => {
    const server = await serveChats([request('identity', {}), '{"steps":["a"]}', '{"steps":[]}'], { agent });
    const tab = await newTab(server).say('plan');
    expect(tab.answer).toBe('{"steps":["a"]}');
    await expectReloadToMatch(server, tab);
    expect((await server.agent.run(says('more'), { init: { sessionId: tab.id } })).result.finishReason).toBe('stop');
  });

  test('makes the model call again when it goes on', async () => {
    const server = await serveChats([['{"steps":["a', failure('UNAVAILABLE')], '{"steps":["b"]}'], { agent });
    const tab = await newTab(server).say('plan');
    await tab.sendMessage();
    expect(linesOf(server.prompts[1])).toEqual(linesOf(server.prompts[0]));
    expect(await loadedLines(tab)).toEqual(['user: plan', 'assistant: {"steps":["b"]}']);
  });
});

describe('a custom agent', () => {
  const reply = { role: 'model', content: [{ text: 'Ask me about sesame.' }] };
  async function serveCustom(answer, config?) {
    const chats = createChatServer({ store: stores.InMemorySessionStore(), onError() {} });
    const { ai, model, prompts } = defineAgent(() => 'Filed.');
    const agent = ai.defineCustomAgent(
      { name: 'desk', store: chats.store, ...config },
      async (session, { sendChunk }) => {
        const send = (modelChunk) => sendChunk({ modelChunk });
        const generate = (use) => ai.generate({ model, messages: session.getMessages(), use, onChunk: send });
        await session.run(async () => void (await answer({ session, send, generate, chats })));
        return { message: session.getMessages().at(-1) };
      },
    );
    return { ...(await serveHandler(chats.handler(agent))), prompts };
  }

  test.each([
    ['streams and adds', ({ session, send }) => [send(reply), session.addMessages([reply])]],
    ['only adds', ({ session }) => session.addMessages([reply])],
    ['only streams', ({ send }) => send(reply)],
  ])('that %s a reply needs no model', async (_, answer) => {
    const server = await serveCustom((given) => [given.session.updateCustom(() => 'helped'), answer(given)]);
    const tab = await newTab(server).say('/help');
    expect([tab.answer, (await tab.via.loadChat(tab.id)).custom]).toEqual(['Ask me about sesame.', 'helped']);
    await expectReloadToMatch(server, tab);
  });

  test('has its reply pass clientTransform', async () => {
    const hide = (value) => JSON.parse(JSON.stringify(value).replaceAll('sesame', '…'));
    const server = await serveCustom(({ session }) => session.addMessages([reply]), {
      clientTransform: { state: hide, chunk: hide },
    });
    const tab = await newTab(server).say('/help');
    expect(tab.answer).toBe('Ask me about ….');
    await expectReloadToMatch(server, tab);
  });

  test('may send data parts around its model', async () => {
    const server = await serveCustom(async ({ send, generate, chats }) => {
      send({ content: [{ data: 'before' }] });
      await generate(chats.middleware());
      send({ content: [{ data: 'after' }] });
    });
    const tab = await newTab(server).say('file it');
    expect(outline(tab.lastMessage)).toEqual([
      'data-genkit {"data":"before"}',
      'text Filed.',
      'data-genkit {"data":"after"}',
    ]);
    await expectReloadToMatch(server, tab);
  });

  test('that generates without the middleware is told so', async () => {
    const tab = await newTab(await serveCustom(({ generate }) => generate([]))).say('file it');
    expect(tab.error.message).toContain('chats.middleware()');
  });
});

test('an agent from a .prompt file names the middleware that the plugin registers', async () => {
  const promptDir = tempFolder();
  const { code } = snippetsOf('docs/models.md').find(({ language }) => language === 'text');
  writeFileSync(join(promptDir, 'assistant.prompt'), code.replace(/googleai\S+/, 'scripted'));
  const chats = createChatServer({ store: stores.InMemorySessionStore() });
  const { ai, prompts } = defineAgent(() => 'Hello.', { plugins: [chats.plugin()], promptDir });
  const server = await serveHandler(
    chats.handler(ai.definePromptAgent({ promptName: 'assistant', store: chats.store })),
  );
  const tab = await newTab(server).say('hi', 'again');
  expect(linesOf(prompts[1])).toEqual([
    'system: You help with play money.',
    'user: hi',
    'model: Hello.',
    'user: again',
  ]);
  await expectReloadToMatch(server, tab);
});

test.each(['generate', 'model', 'tool'])(
  'a generate in a %s hook gives its result, shows nothing, and counts',
  async (hook) => {
    const verdicts = [];
    async function check(given, context, next) {
      if (verdicts.length === 0) {
        verdicts.push(
          (await server.ai.generate({ model: server.model, prompt: 'on topic?', use: server.chats.middleware() })).text,
        );
      }
      return next(given, context);
    }
    const replies = { 'user: on topic?': 'Yes.', 'user: hi': request('identity', {}) };
    const use = [{ name: 'guard', instantiate: () => ({ [hook]: check }) }];
    const server = await serveChats((prompt) => replies[linesOf(prompt).at(-1)] ?? 'Hello.', { use });
    const tab = await newTab(server).say('hi');
    expect([verdicts, tab.answer, genkitOf(tab).usage.totalTokens]).toEqual([['Yes.'], 'Hello.', 24]);
    await expectReloadToMatch(server, tab);
  },
);

describe('a tool that asks again', () => {
  async function servePrices(siblings = []) {
    const calls = [];
    function beforeTool(name, { sum }, { interrupt }) {
      const call = server.chats.currentCall();
      calls.push(call);
      void (
        name === 'pay' &&
        sum === 5 &&
        (call.interrupt.round ?? 0) < 2 &&
        interrupt({ round: (call.interrupt.round ?? 0) + 1 })
      );
    }
    const server = await serveChats([[request('pay', { sum: 5 }), ...siblings], 'Paid.'], { agent: { beforeTool } });
    return { server, calls, tab: await newTab(server).say('pay') };
  }

  test('opens its card again with each payload, under one key', async () => {
    const { server, calls, tab } = await servePrices();
    for (const round of [1, 2]) {
      await tab.decide(tab.cards[0], { approved: true });
      expect(tab.cards).toMatchObject([{ state: 'approval-requested' }]);
      expect([getInterrupt(tab.cards[0]), tab.cards[0].approval.approved]).toEqual([{ round }, undefined]);
      await expectReloadToMatch(server, tab);
    }
    await tab.decide(tab.cards[0], { approved: true });
    expect([tab.answer, server.ran()]).toEqual(['Paid.', ['pay']]);
    expect(calls.map(({ chatId, key }) => [chatId, key])).toEqual(Array(3).fill([tab.id, calls[0].key]));
    await expectReloadToMatch(server, tab);
  });

  test('leaves its siblings with the outcome that they got the first time', async () => {
    const { server, calls, tab } = await servePrices([
      request('pay', { sum: 1 }),
      request('pay', { sum: 2 }),
      request('question', {}),
    ]);
    await tab.decide(tab.cards[1], { approved: true });
    await tab.decide(tab.cards[2], { approved: false });
    await tab.respond(tab.cards[3], { output: 'blue' });
    const statesOf = ({ cards }) => cards.map(({ state }) => state);
    for (const _ of [1, 2]) {
      await tab.decide(tab.cards[0], { approved: true });
      expect(statesOf(tab)).toEqual(['approval-requested', 'output-available', 'output-denied', 'output-available']);
      expect(statesOf(await openTab(server, tab))).toEqual(statesOf(tab));
    }
    const reloaded = await openTab(server, tab);
    await reloaded.decide(reloaded.cards[0], { approved: true });
    expect(responsesIn(server.prompts[1]).map(({ output }) => output)).toMatchObject([
      { paid: 5 },
      { paid: 1 },
      { denied: true },
      'blue',
    ]);
    expect([server.ran(), new Set(calls.map(({ key }) => key)).size]).toEqual([['pay', 'pay'], 2]);
    expect(statesOf(await openTab(server, tab))).toEqual(statesOf(reloaded));
  });

  test('takes no answer from a tab that saw only its first question', async () => {
    const { server, calls, tab } = await servePrices();
    const behind = await openTab(server, tab);
    await tab.decide(tab.cards[0], { approved: true });
    await behind.decide(behind.cards[0], { approved: true });
    expect([behind.error.message, calls.length]).toEqual([expect.stringMatching(/^ABORTED/), 1]);
  });

  test('hands a restarted card back to the app', async () => {
    const { toolApproval } = require('@genkit-ai/middleware');
    const server = await serveChats([request('identity', { value: 1 }), 'Done.'], {
      use: [toolApproval({ approved: [] })],
    });
    const tab = await newTab(server).say('go');
    await tab.respond(tab.cards[0], { output: restartInterrupt() });
    expect(tab.cards).toMatchObject([{ state: 'input-available', providerExecuted: false }]);
    await tab.respond(tab.cards[0], { output: restartInterrupt({ toolApproved: true }) });
    expect(outline(tab.lastMessage)).toEqual(['identity {"value":1} → 1', 'text Done.']);
  });
});

test('JSON that the token limit has cut off ends as `length`', async () => {
  const { z } = require('genkit');
  const output = { schema: z.object({ steps: z.array(z.string()).min(2) }) };
  const tab = await newTab(await serveChats([['{"steps":["a', { finishReason: 'length' }]], { agent: { output } })).say(
    'plan',
  );
  expect([tab.error, genkitOf(tab).finishReason]).toEqual([undefined, 'length']);
});

test('two generations in one tool give their calls different keys', async () => {
  const keys = [];
  async function twice() {
    const { ai, model, chats } = server;
    for (const _ of [1, 2]) {
      await ai.generate({ model, prompt: 'a', tools: ['identity'], use: chats.middleware() });
    }
  }
  const moreTools = (ai) => [ai.defineTool({ name: 'twice', description: '' }, twice)];
  const inner = [request('identity', {}, '0'), 'ok'];
  const beforeTool = () => keys.push(server.chats.currentCall().key);
  const server = await serveChats([request('twice', {}), ...inner, ...inner, 'Done.'], {
    agent: { moreTools, beforeTool },
  });
  await newTab(server).say('go');
  expect(new Set(keys).size).toBe(2);
});

test('currentCall() outside a tool says so', async () => {
  const { chats } = await serveChats([]);
  expect(() => chats.currentCall()).toThrow('only inside a tool');
});

describe('agent.run() outside a turn', () => {
  const runAs = ({ agent }, userId, sessionId) =>
    agent.run(says('report'), { init: { sessionId }, context: { auth: { userId } } }).then(
      ({ result }) => result.error,
      (error) => error,
    );

  test('begins a chat for its user, and is refused to one who may not write to it', async () => {
    const access = ({ auth }) => ({ gus: 'write', rita: 'read' })[auth.userId];
    const server = await serveChats(['Secret.', 'For Gus.'], { authenticate: byHeader, access });
    const id = crypto.randomUUID();
    await runAs(server, 'ann', id);
    for (const user of ['bob', 'rita']) {
      expect(await runAs(server, user, id)).toMatchObject({ status: 'PERMISSION_DENIED' });
    }
    const reading = server.agent.getSnapshotData({ sessionId: id, context: { auth: { userId: 'bob' } } });
    await expect(reading).rejects.toMatchObject({ status: 'PERMISSION_DENIED' });
    await runAs(server, 'gus', id);
    const { messages, answer } = await openTab(server, { id }, as('ann'));
    expect([messages.length, answer]).toEqual([4, 'For Gus.']);
  });

  test('is refused during a turn, before any model is called', async () => {
    const pause = hold();
    const server = await serveChats([['Once', pause]]);
    const tab = newTab(server);
    const turn = tab.say('story');
    await pause.reached;
    expect((await runAs(server, 'ann', tab.id)).message).toContain('chats.send');
    pause.release();
    await turn;
    expect([server.prompts.length, await loadedLines(tab)]).toEqual([1, ['user: story', 'assistant: Once']]);
  });

  test('does not hide a turn that began and ended while it ran', async () => {
    const pause = hold();
    const server = await serveChats(['One.', [pause, 'Report.'], 'Two.']);
    const tab = await newTab(server).say('a');
    const running = runAs(server, 'ann', tab.id);
    await pause.reached;
    await tab.say('b');
    pause.release();
    expect((await running).message).toContain('chats.send');
    expect(await loadedLines(tab)).toEqual(tab.lines);
  });
});
