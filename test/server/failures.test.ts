import { describe, expect, test } from 'vitest';
import { genkitBeta, hold, linesOf, request, require, responsesIn, stores } from '../support/agent';
import { outline, textOf, until } from '../support/chat';
import {
  expectReloadToMatch,
  expectValidPrompts,
  failure,
  genkitOf,
  loadedLines,
  plainStore,
  storeKinds,
  twoInstances,
} from '../support/chat-requests';
import { newTab, openTab, serveChats, untilStopped } from '../support/chat-server';

const { retry, fallback } = require('@genkit-ai/middleware');

describe('the model fails', () => {
  test.each(storeKinds)('on a store %s, a retry after a reload runs no tool again', async (_, newStore) => {
    const script = [request('pay', { sum: 5 }), ['It was', failure('UNAVAILABLE')], ' paid.'];
    const server = await serveChats(script, { store: newStore() });
    const tab = await newTab(server).say('pay');
    await tab.decide(tab.cards[0], { approved: true });
    expect(tab.status).toBe('error');
    expect(genkitOf(tab).error).toMatch(/^UNAVAILABLE/);
    await expectReloadToMatch(server, tab);

    const reloaded = await openTab(server, tab);
    await reloaded.sendMessage();
    expect(reloaded.lines).toEqual(['user: pay', 'assistant: It was paid.']);
    expect(genkitOf(reloaded).error).toBeFalsy();
    expect(server.ran()).toEqual(['pay']);
    expectValidPrompts(server);
    await expectReloadToMatch(server, reloaded);
  });

  test('every token before the failure is shown and stored', async () => {
    const tokens = Array.from({ length: 300 }, (_, index) => `${index} `);
    const server = await serveChats([[...tokens, new Error('gone')]]);
    const tab = await newTab(server).say('count');
    expect(tab.answer).toBe(tokens.join(''));
    await expectReloadToMatch(server, tab);
  });

  test('before any output, a retry asks the question once', async () => {
    const server = await serveChats([failure('UNAVAILABLE'), 'Here.']);
    const tab = await newTab(server).say('hi');
    await expectReloadToMatch(server, tab);
    await tab.sendMessage();
    expect(linesOf(server.prompts[1])).toEqual(['user: hi']);
    await expectReloadToMatch(server, tab);
  });

  test.each([
    ['an empty answer', [[]]],
    ['an answer of reasoning alone', [{ reasoning: 'hm' }]],
    ['a blocked answer', [['So', { finishReason: 'blocked' }]]],
    ['too many rounds of tools', [request('identity', {}), request('identity', {})]],
  ])('the chat goes on after %s', async (_, replies) => {
    const server = await serveChats([...replies, 'Fine.'], { agent: { maxTurns: 1 } });
    const tab = await newTab(server).say('first');
    await expectReloadToMatch(server, tab);
    await tab.say('second');
    expect(tab.answer).toBe('Fine.');
    expectValidPrompts(server);
    await expectReloadToMatch(server, tab);
  });

  test('a retry that fails at once adds nothing to the answer', async () => {
    const server = await serveChats([['Half', failure('UNAVAILABLE')], [failure('UNAVAILABLE')]]);
    const tab = await newTab(server).say('hi');
    await tab.sendMessage();
    expect(server.prompts).toHaveLength(2);
    expect(tab.lastMessage.parts.map(({ type }) => type)).toEqual(['step-start', 'text']);
    await expectReloadToMatch(server, tab);
  });

  test.each([
    ['retry', () => retry({ initialDelayMs: 1, noJitter: true })],
    ['fallback', () => fallback({ models: [{ name: 'scripted' }] })],
  ])('an attempt that %s gives up is not stored', async (_, middleware) => {
    const givenUp = ['Wrong', request('forecast', { city: 'Oslo' }), failure('UNAVAILABLE')];
    const server = await serveChats([givenUp, 'Right.', 'Fine.'], { use: [middleware()] });
    const tab = await newTab(server).say('hi');
    expect((await openTab(server, tab)).messages.map(outline)).toEqual([['text hi'], ['text Right.']]);
    expect(tab.answer).toBe(process.env.SDK === 'ai7' ? 'Right.' : 'WrongRight.');
    await tab.say('next');
    expect(linesOf(server.prompts[2])).toEqual(['user: hi', 'model: Right.', 'user: next']);
    expect(server.ran()).toEqual([]);
  });
});

describe('the instance dies', () => {
  const heartbeatMs = 100;
  const closedChat = (server, tab) =>
    until(async () => {
      const reloaded = await openTab(server, tab);
      expect(genkitOf(reloaded)?.error).toMatch(/^UNAVAILABLE/);
      return reloaded;
    });
  const untilSaved = (store, { id }, text) =>
    until(async () => expect(JSON.stringify(await store.getSnapshot({ sessionId: id }))).toContain(text));

  test.each(storeKinds)('on a store %s, whoever looks next keeps the saved draft', async (_, newStore) => {
    const [a, b] = await twoInstances([[['Once upon', hold()]], [' a time.']], { store: newStore(), heartbeatMs });
    const tab = newTab(a, { reconnect: false });
    const turn = tab.say('story');
    await untilSaved(a.store, tab, 'Once upon');
    a.kill();
    await turn;
    const reloaded = await closedChat(b, tab);
    await reloaded.sendMessage();
    expect(reloaded.lines).toEqual(['user: story', 'assistant: Once upon a time.']);
  });

  test('an approved tool that had started does not run again', async () => {
    const paying = hold();
    const [a, b] = await twoInstances([[request('pay', { sum: 5 })], ['Check your account.']], {
      heartbeatMs,
      agent: { beforeTool: paying },
    });
    const tab = await newTab(a, { reconnect: false }).say('pay');
    const stale = await openTab(b, tab);
    const turn = tab.decide(tab.cards[0], { approved: true });
    await paying.reached;
    a.kill();
    await turn;
    paying.release();
    const reloaded = await closedChat(b, tab);
    expect(reloaded.cards[0].errorText).toMatch(/unknown/i);
    await stale.decide(stale.cards[0], { approved: true });
    await reloaded.sendMessage();
    expect(responsesIn(b.prompts[0])[0].output.error).toMatch(/unknown/i);
    expect(b.ran()).toEqual([]);
  });

  test('a tab that follows the turn is told, and a waiting message gets its turn', async () => {
    const [a, b] = await twoInstances([[['Once upon', hold()]], ['Fine.']], { heartbeatMs: 400 });
    const tab = newTab(a, { reconnect: false });
    const turn = tab.say('story');
    await untilSaved(a.store, tab, 'Once upon');
    const [follower, sender] = [await openTab(b, tab), await openTab(b, tab)];
    const following = follower.resumeStream();
    await follower.shows('Once upon');
    a.kill();
    await Promise.all([turn, following, sender.say('hello?')]);
    expect(follower.error.message).toMatch(/^UNAVAILABLE/);
    expect(await loadedLines(sender)).toEqual([
      'user: story',
      'assistant: Once upon',
      'user: hello?',
      'assistant: Fine.',
    ]);
  });

  test('if it comes back, its saves are refused and its tools do not start', async () => {
    const store = stores.InMemorySessionStore();
    const [pause, spoken, frozen] = [hold(), hold(), hold()];
    const life = { isFrozen: false };
    const script = [['Once upon', pause, ' a time', request('forecast', { city: 'Rome' }), spoken]];
    const a = await serveChats(script, { store: plainStore(() => life.isFrozen && frozen(), store), heartbeatMs });
    const b = await serveChats(['Fine.'], { store, heartbeatMs });
    const tab = newTab(a);
    const turn = tab.say('story');
    await untilSaved(store, tab, 'Once upon');
    life.isFrozen = true;
    const reloaded = await closedChat(b, tab);
    await reloaded.say('hello?');
    pause.release();
    spoken.release();
    await spoken.reached;
    frozen.release();
    await turn;
    expect(a.ran()).toEqual([]);
    await expectReloadToMatch(b, reloaded);
  });
});

describe('the store fails', () => {
  /** Its next `outage.saves` saves fail. */
  function failingStore() {
    const outage = { saves: 0 };
    const store = plainStore((call) => {
      if (call === 'save' && outage.saves-- > 0) {
        throw new Error('/var/secret is full');
      }
    });
    return { outage, store };
  }

  test('at the start, the model is not called, and a retry works', async () => {
    const { outage, store } = failingStore();
    const server = await serveChats(['Here.'], { store });
    outage.saves = 1;
    const tab = await newTab(server).say('hi');
    expect(tab.error.message).toBe('INTERNAL: Something went wrong.');
    expect(server.prompts).toEqual([]);
    await tab.sendMessage();
    expect(await loadedLines(tab)).toEqual(['user: hi', 'assistant: Here.']);
  });

  test('the last save is tried again', async () => {
    const { outage, store } = failingStore();
    const server = await serveChats([['Here.', () => (outage.saves = 2)]], { store });
    const tab = await newTab(server).say('hi');
    expect(tab.error).toBeUndefined();
    expect(server.errors).toHaveLength(2);
    await expectReloadToMatch(server, tab);
  });

  test('for long, the user gets an error, and the answer is stored once it is back', async () => {
    const { outage, store } = failingStore();
    const server = await serveChats([['Here.', () => (outage.saves = Infinity)], 'Back.'], { store, heartbeatMs: 100 });
    const tab = await newTab(server).say('hi');
    expect(tab.error.message).toMatch(/^UNAVAILABLE: The answer could not be stored yet/);
    outage.saves = 0;
    await tab.say('again');
    expect(await loadedLines(tab)).toEqual(['user: hi', 'assistant: Here.', 'user: again', 'assistant: Back.']);
  });

  test('for one answer alone, that answer does not keep the chat locked', async () => {
    const inner = stores.InMemorySessionStore();
    const unlessTooLarge = (snapshot) => (JSON.stringify(snapshot).includes('Huge') ? expect.unreachable() : snapshot);
    const saveSnapshot = (id, mutator) => inner.saveSnapshot(id, (current) => unlessTooLarge(mutator(current)));
    const store = { ...plainStore(undefined, inner), saveSnapshot };
    const tab = await newTab(await serveChats(['Huge.', 'Small.'], { store, heartbeatMs: 100 })).say('a', 'b');
    expect(await loadedLines(tab)).toEqual(['user: a', 'user: b', 'assistant: Small.']);
  });

  test('before a tool, the tool does not start', async () => {
    const { outage, store } = failingStore();
    const server = await serveChats([[request('forecast', { city: 'Rome' }), () => (outage.saves = 1)]], { store });
    const tab = await newTab(server).say('weather');
    expect(tab.status).toBe('error');
    expect(tab.cards[0].errorText).toBe('The tool did not run.');
    expect(server.ran()).toEqual([]);
    await expectReloadToMatch(server, tab);
  });

  test('at an approval, nothing runs, and the approval can be sent again', async () => {
    const { outage, store } = failingStore();
    const server = await serveChats([request('pay', { sum: 5 }), 'Paid.'], { store });
    const tab = await newTab(server).say('pay');
    outage.saves = 1;
    await tab.decide(tab.cards[0], { approved: true });
    expect(server.ran()).toEqual([]);
    await tab.sendMessage();
    expect(server.ran()).toEqual(['pay']);
    await expectReloadToMatch(server, tab);
  });

  test('Stop still reaches the model', async () => {
    const { outage, store } = failingStore();
    const point = untilStopped();
    const tab = newTab(await serveChats([['Once', point]], { store }));
    const turn = tab.say('story');
    await tab.shows('Once');
    outage.saves = 2;
    await tab.via.stop(tab.id);
    await turn;
    expect(point.isStopped).toBe(true);
  });

  test('to watch a snapshot, the turn runs and can be stopped from elsewhere', async () => {
    const store = {
      ...plainStore(),
      onSnapshotStateChange() {
        throw new Error('too many open files');
      },
    };
    const [a, b] = await twoInstances([[['Once', untilStopped()]], []], { store });
    const tab = newTab(a);
    const turn = tab.say('story');
    await tab.shows('Once');
    await (await openTab(b, tab)).via.stop(tab.id);
    await turn;
    expect(genkitOf(tab).stopped).toBe(true);
  });

  test('a stream manager that fails does not cost the sender its answer', async () => {
    const streamManager = Object.assign(new genkitBeta.InMemoryStreamManager(), {
      open: () => Promise.reject(new Error('down')),
    });
    const server = await serveChats(['Here.'], { streamManager });
    const tab = await newTab(server).say('hi');
    expect(textOf(tab.lastMessage)).toBe('Here.');
    await until(() => expect(server.errors).toHaveLength(1));
  });
});
