import { expect, test } from 'vitest';
import { hold, linesOf, request, serveAgent, stores } from '../support/agent';
import { chatWith } from '../support/chat';
import { expectValidPrompts, failure, genkitOf, loadedLines } from '../support/chat-requests';
import { as, byHeader, newTab, openTab, serveChats } from '../support/chat-server';

test('on a store that keeps users apart, two of them can use the same chat id at once', async () => {
  const pause = hold();
  const store = stores.FileSessionStore({ snapshotPathPrefix: ({ context }) => context.auth.userId });
  const server = await serveChats([['For Ann', pause, ' alone.'], 'For Bob.'], { store, authenticate: byHeader });
  const id = crypto.randomUUID();
  const ann = newTab(server, as('ann'), { id });
  const turn = ann.say('hi');
  await ann.shows('For Ann');
  const bob = await newTab(server, as('bob'), { id }).say('hello');
  pause.release();
  await turn;
  expect(await loadedLines(ann)).toEqual(['user: hi', 'assistant: For Ann alone.']);
  expect(await loadedLines(bob)).toEqual(['user: hello', 'assistant: For Bob.']);
});

test.each([{ maxPersistedChainLength: 1 }, { rejectBranchingSessions: true }])(
  'a file store with %j can go back and on',
  async (options) => {
    const server = await serveChats(['One.', 'Two.', 'Three.', 'Anew.', 'Four.'], {
      store: stores.FileSessionStore(options),
    });
    const tab = await newTab(server).say('a', 'b', 'c');
    await tab.regenerate({ messageId: tab.messages[3].id });
    await tab.say('d');
    expect(linesOf(server.prompts[4])).toEqual(['user: a', 'model: One.', 'user: b', 'model: Anew.', 'user: d']);
    expect(await loadedLines(tab)).toEqual(tab.lines);
  },
);

test.each(Object.entries(stores))(
  "in a %s, a turn that failed on Genkit's own route can be retried",
  async (_, newStore) => {
    const store = newStore();
    const old = await chatWith(await serveAgent(['One.', failure('UNAVAILABLE')], { store })).say('a', 'b');
    const server = await serveChats(['Two.'], { store });
    const tab = await openTab(server, old);
    await tab.sendMessage();
    expect(await loadedLines(tab)).toEqual(['user: a', 'assistant: One.', 'user: b', 'assistant: Two.']);
    expectValidPrompts(server);
  },
);

test("a question that Genkit's own client left unanswered does not mark the answer before it", async () => {
  const store = stores.InMemorySessionStore();
  const id = crypto.randomUUID();
  const { agent } = await serveAgent(['One.', failure('UNAVAILABLE')], { store });
  for (const text of ['a', 'b']) {
    await agent.run({ message: { role: 'user', content: [{ text }] } }, { init: { sessionId: id } });
  }
  const server = await serveChats([failure('UNAVAILABLE'), 'Two.'], { store });
  const tab = await openTab(server, { id });
  await tab.sendMessage();
  expect((await openTab(server, tab)).messages[1].metadata.genkit.error).toBeUndefined();
  await tab.sendMessage();
  expect(await loadedLines(tab)).toEqual(['user: a', 'assistant: One.', 'user: b', 'assistant: Two.']);
});

test('the agent still runs by itself on chats.store, and the chat server goes on from that', async () => {
  const server = await serveChats([request('identity', {}), 'One.', 'Two.']);
  const id = crypto.randomUUID();
  await server.agent.run({ message: { role: 'user', content: [{ text: 'a' }] } }, { init: { sessionId: id } });
  const tab = await (await openTab(server, { id })).say('b');
  expect(await loadedLines(tab)).toEqual(['user: a', 'assistant: One.', 'user: b', 'assistant: Two.']);
});

test('state that a tool changed before a failure is kept', async () => {
  const script = [
    [request('note', { text: 'a' }), request('write', { name: 'plan', text: 'b' })],
    failure('UNAVAILABLE'),
  ];
  const tab = await newTab(await serveChats(script)).say('go');
  expect(genkitOf(tab).error).toMatch(/^UNAVAILABLE/);
  expect(await tab.via.loadChat(tab.id)).toMatchObject({ custom: { notes: ['a'] }, artifacts: [{ name: 'plan' }] });
});

test('state that is no JSON fails its turn, and the chat goes on', async () => {
  const beforeTool = () => server.ai.currentSession().updateCustom(() => ({ bytes: 1n }));
  const server = await serveChats((prompt) => (prompt.length === 1 ? request('identity', {}) : 'Fine.'), {
    agent: { beforeTool },
  });
  const tab = await newTab(server).say('go');
  expect(tab.status).toBe('error');
  await tab.say('more');
  expect(tab.answer).toBe('Fine.');
});
