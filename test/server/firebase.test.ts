// Stand-ins for Firebase's two databases, which refuse what those refuse.
import { expect, test } from 'vitest';
import { genkitBeta, hold, request, responsesIn, stores } from '../support/agent';
import { until } from '../support/chat';
import { expectReloadToMatch } from '../support/chat-requests';
import { newTab, openTab, serveChats } from '../support/chat-server';

function assertFitsFirestore(value, depth = 0) {
  if (typeof value === 'object' && value !== null) {
    if (depth > 20 || (Array.isArray(value) && value.some(Array.isArray))) {
      throw new Error('3 INVALID_ARGUMENT: Property state contains an invalid nested entity.');
    }
    for (const inner of Object.values(value)) {
      assertFitsFirestore(inner, depth + 1);
    }
  }
  return value;
}

function likeFirestore(store = stores.InMemorySessionStore()) {
  return {
    getSnapshot: (lookup) => store.getSnapshot(lookup),
    saveSnapshot: (id, mutator, options) =>
      store.saveSnapshot(id, (current) => assertFitsFirestore(mutator(current)), options),
  };
}

const rows = [[1, 'a'], [2, [null]], []];
const deep = Array.from({ length: 30 }).reduce((inner) => ({ inner }), 'core');

test.each([[rows], [{ rows, text: '[[1]]' }], [deep]])('Firestore keeps the result %j', async (value) => {
  const store = likeFirestore();
  const server = await serveChats([request('identity', { value }), 'Done.'], { store });
  const tab = await newTab(server).say('go');
  expect([tab.cards[0].output, server.errors]).toEqual([value, []]);
  const other = await serveChats(['More.', 'Still more.'], { store });
  await expectReloadToMatch(other, tab);
  await (await openTab(other, tab)).say('more');
  await other.agent.run({ message: { role: 'user', content: [{ text: 'more' }] } }, { init: { sessionId: tab.id } });
  expect(other.prompts.map((prompt) => responsesIn(prompt)[0].output)).toEqual([value, value]);
  await expect(openTab(other, tab)).resolves.toMatchObject({ cards: [{ output: value }], answer: 'Still more.' });
});

test('a store that takes such a value gets it as it is', async () => {
  const server = await serveChats([request('identity', { value: rows }), 'Done.']);
  const { id } = await newTab(server).say('go');
  const { state } = await server.store.getSnapshot({ sessionId: id });
  expect(responsesIn(state.messages)[0].output).toEqual(rows);
});

test("the Realtime Database takes a turn's stream, whatever keys its results have", async () => {
  const streams = new genkitBeta.InMemoryStreamManager();
  const written = [];
  const streamManager = {
    subscribe: (...args) => streams.subscribe(...args),
    async open(id) {
      const writer = await streams.open(written[written.push(id) - 1]);
      const noting = (method) => (value) => writer[method](written[written.push(value) - 1]);
      return { write: noting('write'), done: noting('done') };
    },
  };
  const pause = hold();
  const value = { 'a.b': null, empty: [] };
  const server = await serveChats([request('identity', { value }), ['Once', pause]], { streamManager });
  const tab = newTab(server);
  const turn = tab.say('go');
  await tab.shows('Once');
  const follower = await openTab(await serveChats([], { store: server.store, streamManager }), tab);
  const following = follower.resumeStream();
  await until(() => expect(follower.cards[0]?.output).toEqual(value));
  pause.release();
  await Promise.all([turn, following]);
  expect(written[0]).not.toMatch(/[.#$[\]/]/);
  expect(new Set(written.map((each) => typeof each))).toEqual(new Set(['string']));
});
