import { rewindable } from 'genkit-chat-transport';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { hold, linesOf, serveAgent, stores } from '../../support/agent';
import { chatWith, expectRestoreToEqualScreen, reload, until } from '../../support/chat';

afterEach(() => vi.useRealTimers());

/** From now on, turns are served by an instance whose clock differs by this much. */
function moveClock(ms) {
  const now = Date.now() + ms;
  vi.useRealTimers();
  vi.useFakeTimers({ toFake: ['Date'], now, shouldAdvanceTime: true, advanceTimeDelta: 1 });
}

/** Makes one read of the store fail, after `skipped` others. */
function failRead(store, skipped) {
  const read = store.getSnapshot.bind(store);
  const spy = vi.spyOn(store, 'getSnapshot');
  for (let count = 0; count < skipped; count++) {
    spy.mockImplementationOnce(read);
  }
  return spy.mockRejectedValueOnce(new Error('the disk hiccuped'));
}

describe.each(Object.entries(stores))('on rewindable(%s)', (_, newStore) => {
  async function start(script) {
    const store = newStore();
    const server = await serveAgent(script, { store: rewindable(store) });
    return { store, server, chat: chatWith(server) };
  }

  test.each([[['q1']], [['q1', 'q2']]])(
    'a regenerate after %j is kept, though its clock is 5 s behind',
    async (questions) => {
      const replies = [...questions.map(() => 'old'), 'new', 'next'];
      const { server, chat } = await start(replies);
      await chat.say(...questions);
      moveClock(-5000);
      await chat.regenerate();
      expect((await reload(server, chat)).answer).toBe('new');
      await expectRestoreToEqualScreen(server, await chat.say('more'));
    },
  );

  test.each([[[]], [['q1']]])(
    'after %j, Stop, a reload and a new message, the stopped turn ends last',
    async (earlier) => {
      const pause = hold();
      const { store, server, chat } = await start([...earlier.map(() => 'a1'), ['old', pause], 'new', 'next']);
      await (await chat.say(...earlier)).sayAndStop('stopped', 'old');
      const next = await (await reload(server, chat)).say('newer');
      const save = vi.spyOn(store, 'saveSnapshot');
      pause.release();
      await until(() => expect(save).toHaveResolved());
      await until(async () => expect((await reload(server, next)).lines).toEqual(next.lines));
      await expectRestoreToEqualScreen(server, await next.say('more'));
    },
  );

  test('the slow save of a stopped turn hides nothing', async () => {
    const [pause, slowSave] = [hold(), hold()];
    const { store, server, chat } = await start(['a1', ['old', pause], 'new', 'next']);
    await (await chat.say('q1')).sayAndStop('stopped', 'old');
    const saveNow = store.saveSnapshot.bind(store);
    const save = vi
      .spyOn(store, 'saveSnapshot')
      .mockImplementationOnce((...args) => slowSave().then(() => saveNow(...args)));
    pause.release();
    await slowSave.reached;
    const next = await (await reload(server, chat)).say('newer');
    slowSave.release();
    await save.mock.results[0].value;
    await until(async () => expect((await reload(server, next)).lines).toEqual(next.lines));
    await expectRestoreToEqualScreen(server, await next.say('more'));
  });

  test.each([0, 1])('an edit whose read %i fails changes nothing, and can be tried again', async (skipped) => {
    const { store, server, chat } = await start(['a1', 'a2', 'edited']);
    await chat.say('q1', 'q2');
    failRead(store, skipped);
    await chat.sendMessage({ text: 'q0', messageId: chat.messages[0].id });
    expect(chat.error.message).toMatch(/^UNAVAILABLE/);
    expect(server.prompts).toHaveLength(2);
    await chat.regenerate();
    expect(linesOf(server.prompts[2])).toEqual(['user: q0']);
  });

  test.each([1, 2])('a turn is kept though read %i, which only orders turns, fails', async (skipped) => {
    const { store, server, chat } = await start(['a1', 'a2']);
    await chat.say('q1');
    const read = failRead(store, skipped);
    await chat.say('q2');
    expect(read.mock.settledResults[skipped].type).toBe('rejected');
    expect(chat.status).toBe('ready');
    await expectRestoreToEqualScreen(server, chat);
  });

  test('a malformed id is not found', async () => {
    const { server } = await start([]);
    const encoded = ['null', '[]', '[1,2]', '["","m"]', '[" ","m"]', '{"0":"s"}'].map(encodeURIComponent);
    for (const rest of ['', '%', 'junk', ...encoded]) {
      const response = await fetch(`${server.url}/getSnapshot`, {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify({ data: { snapshotId: `before~${rest}` } }),
      });
      expect(response.status, rest).toBe(404);
    }
  });
});

test('going back to the first message takes as many reads in a long chat as in a short one', async () => {
  async function readsAfter(turns) {
    const store = stores.InMemorySessionStore();
    const chat = chatWith(await serveAgent(() => 'ok', { store: rewindable(store) }));
    await chat.say(...Array(turns).fill('q'));
    const read = vi.spyOn(store, 'getSnapshot');
    await chat.sendMessage({ text: 'edited', messageId: chat.messages[0].id });
    return read.mock.calls.length;
  }
  expect(await readsAfter(12)).toBe(await readsAfter(3));
});
