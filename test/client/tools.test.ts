import * as sdk from 'ai';
import { getInterrupt, restartInterrupt } from 'genkit-chat-transport/client';
import { describe, expect, test, vi } from 'vitest';
import { hold, linesOf, request, responsesIn, serveAgent, viaJson } from '../support/agent';
import { chatWith, expectRestoreToEqualScreen, outline, reload, until, userSays } from '../support/chat';

const outputsIn = (prompt) => responsesIn(prompt).map(({ output }) => output);

describe('a server tool', () => {
  test('goes from streaming to running to its result, unseen by onToolCall', async () => {
    const [typing, running] = [hold(), hold()];
    const growing = (city) => ({ stream: { toolRequest: { name: 'forecast', input: { city }, partial: true } } });
    const server = await serveAgent(
      [[growing('Ro'), typing, growing('Rome'), request('forecast', { city: 'Rome' })], 'Warm.'],
      { beforeTool: running },
    );
    const onToolCall = vi.fn();
    const chat = chatWith(server, {}, { onToolCall });
    const turn = chat.say('weather?');
    await until(() => expect(chat.cards).toMatchObject([{ state: 'input-streaming', input: { city: 'Ro' } }]));
    typing.release();
    await until(() => expect(chat.cards).toMatchObject([{ state: 'input-available', providerExecuted: true }]));
    expect(getInterrupt(chat.cards[0])).toBeUndefined();
    running.release();
    await turn;
    expect(outline(chat.lastMessage)).toEqual(['forecast {"city":"Rome"} → {"city":"Rome","degrees":4}', 'text Warm.']);
    expect(onToolCall).not.toHaveBeenCalled();
  });

  test('that throws fails its card and the turn', async () => {
    const pause = hold();
    const chat = chatWith(await serveAgent([request('crash', {})], { beforeTool: pause }));
    const turn = chat.say('go');
    await until(() => expect(chat.cards).toHaveLength(1));
    pause.release();
    await turn;
    expect(chat.cards).toMatchObject([{ state: 'output-error', errorText: 'INTERNAL: disk on fire' }]);
    expect(chat.status).toBe('error');
  });

  test('gets an id of its own when its ref is missing or used again', async () => {
    const step = (ref) => request('identity', { value: 1 }, ref);
    const server = await serveAgent([step('0'), step('0'), step(), 'a', step('0'), step(), 'b']);
    const chat = await chatWith(server).say('1', '2');
    const ids = chat.cards.map(({ toolCallId }) => toolCallId);
    expect(ids[0]).toBe('0');
    expect(new Set(ids).size).toBe(5);
    await expectRestoreToEqualScreen(server, chat);
  });

  test('that takes a string shows that string', async () => {
    const chat = await chatWith(await serveAgent([request('identity', 'plain'), 'ok'])).say('go');
    expect(chat.cards).toMatchObject([{ input: 'plain', output: null }]);
  });
});

describe('an interrupt', () => {
  test('reaches onToolCall once, and its answer continues the same message', async () => {
    const server = await serveAgent([['Wait.', request('question', { about: 'zone' })], 'Thanks.']);
    const onToolCall = vi.fn(({ toolCall: { toolName, toolCallId } }) => {
      void chat.addToolOutput({ tool: toolName, toolCallId, output: 'UTC' });
    });
    const chat = chatWith(server, {}, { onToolCall });
    await chat.say('time?');
    await chat.shows('Wait.Thanks.');
    expect(onToolCall).toHaveBeenCalledOnce();
    expect(chat.messages).toHaveLength(2);
    expect(responsesIn(server.prompts[1])).toEqual([{ name: 'question', output: 'UTC' }]);
  });

  test('has its payload until it has an outcome, and restarts with the original input', async () => {
    const server = await serveAgent([request('pay', { sum: 5 }, 'r'), 'Paid.']);
    const chat = await chatWith(server, {}, { autoSend: false }).say('pay');
    expect(chat.cards).toMatchObject([{ state: 'input-available', providerExecuted: false }]);
    await chat.respond(chat.cards[0], { output: viaJson(restartInterrupt({ pin: 1 })) });
    expect(getInterrupt(chat.cards[0])).toEqual({ why: 'needs a yes' });
    await chat.sendMessage();
    expect(chat.cards[0].output).toEqual({ paid: 5, resumed: { pin: 1 } });
    expect(getInterrupt(chat.cards[0])).toBeUndefined();
  });

  test.each([[[0, 1, 2]], [[2, 0, 1]]])('waits for its neighbours, answered in the order %j', async (order) => {
    const server = await serveAgent([
      [request('question', {}, 'a'), request('pay', { sum: 1 }, 'b'), request('question', {}, 'c')],
      'ok',
    ]);
    const chat = await chatWith(server).say('go');
    const answers = [{ output: 0 }, { output: restartInterrupt() }, { state: 'output-error', errorText: 'no GPS' }];
    for (const index of order) {
      await chat.respond(chat.cards[index], answers[index]);
    }
    expect(outputsIn(server.prompts[1])).toEqual([0, { error: 'no GPS' }, { paid: 1, resumed: true }]);
    expect(server.turns).toHaveLength(2);
    await expectRestoreToEqualScreen(server, chat);
  });

  test.each([['yes'], [0], [''], [false], [null], [undefined]])(
    'resumes beside a tool that returned %j',
    async (value) => {
      const server = await serveAgent([[request('identity', { value }), request('question', {})], 'ok']);
      const chat = await chatWith(server).say('go');
      expect(chat.cards[0]).toMatchObject({ state: 'output-available', output: value ?? null, providerExecuted: true });
      await chat.respond(chat.cards[1], { output: 'fine' });
      expect(chat.answer).toBe('ok');
      expect(server.ran()).toEqual(['identity']);
      expect(outputsIn(server.prompts[1])).toEqual([value ?? null, 'fine']);
      await expectRestoreToEqualScreen(server, chat);
    },
  );

  test('is not resumed while a neighbour is unanswered', async () => {
    const server = await serveAgent([[request('question', {}), request('pay', {})]]);
    const chat = await chatWith(server).say('go');
    await chat.respond(chat.cards[0], { output: 1 });
    await chat.sendMessage();
    expect(chat.error.message).toMatch(/pay has no answer yet/);
    expect(server.turns).toHaveLength(1);
  });

  test('is resumed by an empty message, in its own bubble', async () => {
    const server = await serveAgent([[{ reasoning: 'hm' }, 'Sure?', request('pay', { sum: 2 })], 'Paid.']);
    const onToolCall = vi.fn();
    const chat = await chatWith(server, {}, { autoSend: false, onToolCall }).say('pay');
    await chat.respond(chat.cards[0], { output: restartInterrupt() });
    await chat.say('');
    expect(chat.lines).toEqual(['user: pay', 'assistant: Sure?Paid.', 'user: ']);
    expect(onToolCall).toHaveBeenCalledOnce();
    chat.messages = chat.messages.slice(0, 2);
    await expectRestoreToEqualScreen(server, chat);
  });

  test('can be answered on a part that was built by hand', async () => {
    const server = await serveAgent([request('question', {}, 'r1'), 'ok']);
    const { id } = await chatWith(server).say('go');
    const part = { type: 'dynamic-tool', toolName: 'question', toolCallId: 'r1', state: 'input-available', input: {} };
    const chat = chatWith(
      server,
      {},
      { id, messages: [userSays('go'), { id: 'a', role: 'assistant', parts: [part] }] },
    );
    await chat.respond(part, { output: 'yes' });
    expect(chat.lines).toEqual(['user: go', 'assistant: ok']);
  });

  test('is asked anew by regenerate, whatever was answered', async () => {
    const server = await serveAgent(['a', request('pay', { sum: 1 }), 'b']);
    const chat = await chatWith(server, {}, { autoSend: false }).say('1', '2');
    await chat.respond(chat.cards[0], { output: restartInterrupt() });
    await chat.regenerate();
    expect(linesOf(server.prompts[2])).toEqual(['user: 1', 'model: a', 'user: 2']);
    expect(server.ran()).toEqual([]);
  });

  test('without a ref, and the calls after it, restore under the same ids', async () => {
    const server = await serveAgent([
      request('question', {}),
      request('identity', {}, 'r'),
      request('identity', {}, 'r'),
      'ok',
    ]);
    const chat = await chatWith(server).say('go');
    await chat.respond(chat.cards[0], { output: 1 });
    await expectRestoreToEqualScreen(server, chat);
  });

  test('does not loop on an empty reply', async () => {
    const server = await serveAgent([request('question', {}), []]);
    const chat = await chatWith(server).say('go');
    await chat.respond(chat.cards[0], { output: 1 });
    expect(sdk.lastAssistantMessageIsCompleteWithToolCalls(chat)).toBe(false);
    expect(server.turns).toHaveLength(2);
    await expectRestoreToEqualScreen(server, chat);
  });
});

describe('calls that share a name and have no ref', () => {
  const twins = (name) => [[request(name, { sum: 1 }), request(name, { sum: 1000 })], 'ok'];

  test('take the same answer', async () => {
    const chat = await chatWith(await serveAgent(twins('question'))).say('go');
    for (const card of chat.cards) {
      await chat.respond(card, { output: 'yes' });
    }
    expect(chat.answer).toBe('ok');
  });

  test.each([
    ['different answers', 'question', [{ output: 'yes' }, { output: 'no' }]],
    ['restarts with different inputs', 'pay', [{ output: restartInterrupt() }, { output: restartInterrupt() }]],
  ])('refuse %s, until a message skips them', async (_, name, answers) => {
    const server = await serveAgent(twins(name));
    const chat = await chatWith(server).say('go');
    for (const [index, card] of chat.cards.entries()) {
      await chat.respond(card, answers[index]);
    }
    expect(chat.error.message).toMatch(/completeToolCalls/);
    await chat.say('never mind');
    expect(outputsIn(server.prompts[1])).toMatchObject([{ skipped: true }, { skipped: true }]);
    expect(server.ran()).toEqual([]);
    const skipped = { state: 'input-available', callProviderMetadata: { genkit: { skipped: true } } };
    expect((await reload(server, chat)).cards).toMatchObject([skipped, skipped]);
  });
});
