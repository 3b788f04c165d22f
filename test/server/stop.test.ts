import { describe, expect, test } from 'vitest';
import { hold, linesOf, request, require, responsesIn } from '../support/agent';
import { outline, until } from '../support/chat';
import {
  expectReloadToMatch,
  expectValidPrompts,
  failure,
  genkitOf,
  loadedLines,
  plainStore,
  post,
  storeKinds,
  twoInstances,
  wiretap,
} from '../support/chat-requests';
import { newTab, openTab, serveChats, untilStopped } from '../support/chat-server';

const { retry } = require('@genkit-ai/middleware');

describe.each(storeKinds)('on a store %s', (_, newStore) => {
  test('Stop aborts the model, and the chat goes on from what was shown', async () => {
    const point = untilStopped();
    const server = await serveChats([['Once upon', point], 'Fine.'], { store: newStore() });
    const tab = newTab(server);
    const turn = tab.say('story');
    await tab.shows('Once upon');
    await tab.via.stop(tab.id);
    await turn;
    expect(point.isStopped).toBe(true);
    expect(tab.status).toBe('ready');
    expect(genkitOf(tab).stopped).toBe(true);
    expect(server.errors).toEqual([]);
    await expectReloadToMatch(server, tab);

    await tab.say('enough');
    expect(linesOf(server.prompts[1])).toEqual(['user: story', 'model: Once upon', 'user: enough']);
    await expectReloadToMatch(server, tab);
  });

  test('Stop reaches a turn on another instance', async () => {
    const point = untilStopped();
    const [a, b] = await twoInstances([[['Once upon', point]], []], { store: newStore() });
    const tab = newTab(a);
    const turn = tab.say('story');
    await tab.shows('Once upon');
    await (await openTab(b, tab)).via.stop(tab.id);
    await turn;
    expect(point.isStopped).toBe(true);
    expect(genkitOf(tab).stopped).toBe(true);
    await expectReloadToMatch(b, tab);
  });
});

test("the SDK's stop() stops the server too", async () => {
  const point = untilStopped();
  const server = await serveChats([['Once upon', point], 'Fine.']);
  const tab = newTab(server);
  await tab.sayAndStop('story', 'Once upon');
  await tab.say('enough');
  expect(point.isStopped).toBe(true);
  expect(await loadedLines(tab)).toEqual(tab.lines);
});

test('a Stop that comes late does not end the next turn', async () => {
  const pause = hold();
  const server = await serveChats(['One.', ['Two', pause, ' and more.']]);
  const tap = wiretap();
  const tab = await newTab(server, { fetch: tap.fetch }).say('first');
  const turn = tab.say('second');
  await tab.shows('Two');
  await post(server, { data: { sessionId: tab.id, requestId: tap.sent[0].genkitChat.requestId } }, { path: '/stop' });
  pause.release();
  await turn;
  expect(tab.answer).toBe('Two and more.');
});

test('Stop in a chat without a turn does nothing', async () => {
  const tab = newTab(await serveChats(['One.']));
  await tab.via.stop(tab.id);
  await tab.say('first');
  await tab.via.stop(tab.id);
  expect((await tab.via.loadChat(tab.id)).messages[1].metadata.genkit.stopped).toBeUndefined();
});

test('what a model sends after Stop changes nothing', async () => {
  const [deaf, done] = [hold(), hold()];
  const server = await serveChats([['Once upon', deaf, ' a time', request('forecast', { city: 'Rome' }), done]]);
  const tab = newTab(server);
  const turn = tab.say('story');
  await tab.shows('Once upon');
  await tab.via.stop(tab.id);
  await turn;
  deaf.release();
  done.release();
  await done.reached;
  expect(await loadedLines(tab)).toEqual(['user: story', 'assistant: Once upon']);
  expect(server.ran()).toEqual([]);
});

test('Stop before the headers keeps the question', async () => {
  const saving = hold();
  const server = await serveChats((prompt) => (linesOf(prompt).at(-1) === 'user: again' ? 'Here.' : untilStopped()), {
    store: plainStore((call) => call === 'save' && saving()),
  });
  const tab = newTab(server);
  const turn = tab.say('story');
  await saving.reached;
  const stopping = tab.via.stop(tab.id);
  saving.release();
  await Promise.all([turn, stopping]);
  expect(tab.status).toBe('ready');
  await expectReloadToMatch(server, tab);

  await tab.say('again');
  expect(linesOf(server.prompts.at(-1))).toEqual(['user: story', 'user: again']);
  await expectReloadToMatch(server, tab);
});

test('Stop in the same moment as sending ends the turn', async () => {
  const server = await serveChats(() => untilStopped());
  const tab = newTab(server);
  await Promise.all([tab.say('story'), tab.via.stop(tab.id)]);
  expect(tab.status).toBe('ready');
  expect(await loadedLines(tab)).toEqual(['user: story']);
});

test('Stop of a waiting turn leaves the running one alone, and keeps its question', async () => {
  const pause = hold();
  const turns = [];
  const server = await serveChats([['One', pause, ' whole.']], { waitUntil: (turn) => turns.push(turn) });
  const tab = newTab(server);
  const other = await openTab(server, tab);
  const first = tab.say('first');
  await tab.shows('One');
  const second = other.say('second');
  await until(() => expect(turns).toHaveLength(2));
  await other.via.stop(tab.id);
  await second;
  pause.release();
  await Promise.all([first, ...turns]);
  expect(await loadedLines(tab)).toEqual(['user: first', 'assistant: One whole.', 'user: second']);
  expect(server.prompts).toHaveLength(1);
});

test('after Stop, sendMessage() goes on with the same answer', async () => {
  const server = await serveChats([['Once upon', untilStopped()], ' a time.']);
  const tab = newTab(server);
  const turn = tab.say('story');
  await tab.shows('Once upon');
  await tab.via.stop(tab.id);
  await turn;
  await tab.sendMessage();
  expect(tab.lines).toEqual(['user: story', 'assistant: Once upon a time.']);
  expect(genkitOf(tab).stopped).toBeFalsy();
  expectValidPrompts(server);
  await expectReloadToMatch(server, tab);
});

test('Stop does not wait for the delay of retry', async () => {
  const server = await serveChats([['Once', failure('UNAVAILABLE')], 'never'], {
    use: [retry({ initialDelayMs: 60_000 })],
  });
  const tab = newTab(server);
  const turn = tab.say('story');
  await tab.shows('Once');
  await tab.via.stop(tab.id);
  await turn;
  expect(server.prompts).toHaveLength(1);
  await expectReloadToMatch(server, tab);
});

describe('a tool at Stop', () => {
  async function stoppedDuring(atStop) {
    const started = hold();
    async function beforeTool(_name, _input, { abortSignal }) {
      void started();
      await new Promise((resolve) => abortSignal.addEventListener('abort', resolve));
      await atStop();
    }
    const server = await serveChats([request('pay', { sum: 5 }), 'Next.'], { agent: { beforeTool } });
    const tab = await newTab(server).say('pay');
    const turn = tab.decide(tab.cards[0], { approved: true });
    await started.reached;
    await tab.via.stop(tab.id);
    await turn;
    return { server, tab };
  }

  test('keeps its real result if it finishes', async () => {
    const { server, tab } = await stoppedDuring(() => {});
    expect(tab.cards[0].output).toMatchObject({ paid: 5 });
    expect(server.prompts).toHaveLength(1);
    await expectReloadToMatch(server, tab);
  });

  test.each([
    ['throws', () => Promise.reject(new Error('aborted'))],
    ['never returns', () => new Promise(() => {})],
  ])('has an unknown outcome if it %s, and the model is told', async (_, atStop) => {
    const { server, tab } = await stoppedDuring(atStop);
    expect(tab.cards[0]).toMatchObject({ state: 'output-error', errorText: expect.stringMatching(/unknown/i) });
    await expectReloadToMatch(server, tab);
    await tab.say('well?');
    expect(responsesIn(server.prompts[1])[0].output.error).toMatch(/unknown/i);
  });

  test('whose input was still growing does not run', async () => {
    const growing = { stream: { toolRequest: { name: 'forecast', ref: 'a', input: { city: 'Ro' }, partial: true } } };
    const server = await serveChats([[growing, untilStopped()], 'Next.']);
    const tab = newTab(server);
    const turn = tab.say('weather');
    await until(() => expect(tab.cards).toHaveLength(1));
    await tab.via.stop(tab.id);
    await turn;
    expect(outline(tab.lastMessage)).toEqual(['forecast {"city":"Ro"} → output-error']);
    await expectReloadToMatch(server, tab);
    await tab.say('well?');
    expect(server.ran()).toEqual([]);
    expectValidPrompts(server);
  });
});
