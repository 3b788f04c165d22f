import { expect, test } from 'vitest';
import { hold, request, stores } from '../support/agent';
import { genkitOf, loadedLines, plainStore } from '../support/chat-requests';
import { newTab, openTab, serveChats } from '../support/chat-server';

async function setHeartbeat(store, { id }, time) {
  const { snapshotId } = await store.getSnapshot({ sessionId: id });
  await store.saveSnapshot(snapshotId, (current) => ({ ...current, heartbeatAt: new Date(time).toISOString() }));
}

/** A turn that stands in the middle of its answer, and whose last heartbeat is long ago. */
async function overdueTurn() {
  const pause = hold();
  const server = await serveChats([['Once', pause, ' upon a time.']]);
  const tab = newTab(server);
  const turn = tab.say('story');
  await tab.shows('Once');
  await setHeartbeat(server.store, tab, 0);
  async function expectWholeAnswer() {
    pause.release();
    await turn;
    expect(tab.error).toBeUndefined();
    expect(await loadedLines(tab)).toEqual(['user: story', 'assistant: Once upon a time.']);
  }
  return { server, tab, expectWholeAnswer };
}

test('an instance does not take its own turn for dead, however late its heartbeat is', async () => {
  const { server, tab, expectWholeAnswer } = await overdueTurn();
  await openTab(server, tab);
  await expectWholeAnswer();
});

test('a heartbeat that comes just before another instance closes the turn keeps it alive', async () => {
  const { server, tab, expectWholeAnswer } = await overdueTurn();
  const beatBeforeSave = (call) => call === 'save' && setHeartbeat(server.store, tab, Date.now());
  await openTab(await serveChats([], { store: plainStore(beatBeforeSave, server.store) }), tab);
  await expectWholeAnswer();
});

test.each([
  ['model', ['never'], (server) => server.prompts],
  ['tool', [request('forecast', { city: 'Rome' })], (server) => server.runs],
])('middleware that waits through a Stop starts no %s afterwards', async (hook, script, startsOf) => {
  const [waiting, passed] = [hold(), hold()];
  const waitThenGoOn = (given, context, next) =>
    waiting()
      .then(() => next(given, context))
      .finally(() => void passed());
  const use = [{ name: 'waits', instantiate: () => ({ [hook]: waitThenGoOn }) }];
  const server = await serveChats(script, { use, store: stores.InMemorySessionStore() });
  const tab = newTab(server);
  const turn = tab.say('go');
  await waiting.reached;
  await tab.via.stop(tab.id);
  await turn;
  waiting.release();
  await passed.reached;
  expect(startsOf(server)).toEqual([]);
  expect(genkitOf(tab)?.error).toBeUndefined();
});
