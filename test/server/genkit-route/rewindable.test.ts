import { restartInterrupt, rewindable } from 'genkit-chat-transport';
import { describe, expect, test, vi } from 'vitest';
import { genkitBeta, hold, linesOf, request, serveAgent, stores, tempFolder } from '../../support/agent';
import { chatWith, expectRestoreToEqualScreen, reload, TestChat, transportTo, until } from '../../support/chat';

const approvals = { needsApproval: ['pay'] };

/** Lets a stopped turn finish, and waits until the store has been asked to save it. */
async function finishLate(store, pause) {
  const save = vi.spyOn(store, 'saveSnapshot');
  pause.release();
  await until(() => expect(save).toHaveResolved());
}

describe.each(Object.entries(stores))('on rewindable(%s)', (_, newStore) => {
  test('regenerate and edit rewind at any depth, custom state included, after a reload too', async () => {
    const note = (text) => [request('note', { text }), text];
    const server = await serveAgent([...note('a1'), ...note('a2'), ...note('a3'), 'b2', 'b1', 'c1'], {
      store: rewindable(newStore()),
    });
    const chat = await reload(server, await chatWith(server).say('q1', 'q2', 'q3'));
    const notes = async () => (await server.snapshotOf(chat)).state.custom?.notes;

    await chat.sendMessage({ text: 'q2 edited', messageId: chat.messages[2].id });
    expect(linesOf(server.prompts[6]).slice(3)).toEqual(['model: a1', 'user: q2 edited']);
    expect(await notes()).toEqual(['a1']);
    await chat.regenerate({ messageId: chat.messages[1].id });
    expect(linesOf(server.prompts[7])).toEqual(['user: q1']);
    expect(await notes()).toBeUndefined();
    await chat.sendMessage({ text: 'q1 edited', messageId: chat.messages[0].id });
    expect(linesOf(server.prompts[8])).toEqual(['user: q1 edited']);
    expect(server.turns).toHaveLength(6);
    await expectRestoreToEqualScreen(server, chat);
  });

  test('a screen that starts empty rewinds only its own messages', async () => {
    const server = await serveAgent(['a1', 'bad', 'good'], { store: rewindable(newStore()) });
    const { id } = await chatWith(server).say('q1');
    await (await chatWith(server, {}, { id }).say('q2')).regenerate();
    expect(linesOf(server.prompts[2])).toEqual(['user: q1', 'model: a1', 'user: q2']);
  });

  test.each([
    [
      'a new message',
      (chat) => chat.say('q3'),
      ['user: q1', 'assistant: a1', 'user: q2', 'user: q3', 'assistant: new'],
    ],
    ['regenerate', (chat) => chat.regenerate(), ['user: q1', 'assistant: a1', 'user: q2', 'assistant: new']],
    [
      'an earlier edit',
      (chat) => chat.sendMessage({ text: 'q0', messageId: chat.messages[0].id }),
      ['user: q0', 'assistant: new'],
    ],
  ])('a stopped turn that finishes after %s hides nothing', async (_, goOn, restored) => {
    const [pause, store] = [hold(), newStore()];
    const server = await serveAgent(['a1', ['old', pause], 'new'], { store: rewindable(store) });
    const chat = await chatWith(server).say('q1');
    await chat.sayAndStop('q2', 'old');
    await goOn(chat);
    await finishLate(store, pause);
    expect((await reload(server, chat)).lines).toEqual(restored);
  });

  test('a failed message from a stale tab does not open an approval again', async () => {
    const server = await serveAgent([request('pay', { sum: 1 }), 'Paid.', new Error('busy')], {
      store: rewindable(newStore()),
    });
    const chat = await chatWith(server, approvals).say('pay');
    const stale = await reload(server, chat, approvals);
    await chat.decide(chat.cards[0], { approved: true });
    expect((await stale.say('hello?')).status).toBe('error');
    await expectRestoreToEqualScreen(server, chat, approvals);
  });

  test("two tabs' overlapping turns are both kept", async () => {
    const pause = hold();
    const server = await serveAgent(['a1', [pause, 'slow'], 'quick', 'more'], { store: rewindable(newStore()) });
    const slow = await chatWith(server).say('q1');
    const quick = await reload(server, slow);
    const turn = slow.say('from one');
    await pause.reached;
    await quick.say('from two');
    pause.release();
    await (await turn).say('next');
    expect(linesOf(server.prompts[3]).slice(2)).toEqual(['user: from one', 'model: slow', 'user: next']);
  });
});

test('rewindable passes the context on, so visitors stay apart', async () => {
  const store = rewindable(stores.FileSessionStore({ snapshotPathPrefix: ({ context }) => context.user }));
  const server = await serveAgent(['bad', 'good'], {
    store,
    contextProvider: ({ headers }) => ({ user: headers.user }),
  });
  const as = (user) => ({ headers: { user } });
  const chat = await chatWith(server, as('ann')).say('secret');
  await chat.regenerate();
  expect((await reload(server, chat, as('ann'))).lines).toEqual(['user: secret', 'assistant: good']);
  expect((await reload(server, chat, as('bob'))).lines).toEqual([]);
  expect(store.onSnapshotStateChange).toBeTypeOf('function');
});

test('a chat alternates between two servers that share a folder', async () => {
  const folder = tempFolder();
  const replies = ['a1', request('pay', { sum: 1 }), 'paid', 'bad', 'good'];
  const start = () => serveAgent(() => replies.shift(), { store: rewindable(new genkitBeta.FileSessionStore(folder)) });
  const servers = [await start(), await start()];
  let count = 0;
  const fetch = (_url, init) => globalThis.fetch(servers[count++ % 2].url, init);
  const chat = await new TestChat({ transport: transportTo(servers[0], { fetch }) }).say('q1', 'q2');
  await chat.respond(chat.cards[0], { output: restartInterrupt() });
  await (await chat.say('q3')).regenerate();
  expect(servers.map(({ turns }) => turns.length)).toEqual([3, 2]);
  expect(linesOf(servers[0].prompts.at(-1)).slice(-3)).toEqual([
    'tool: {"paid":1,"resumed":true}',
    'model: paid',
    'user: q3',
  ]);
  await expectRestoreToEqualScreen(servers[1], chat);
});

test("another client's session goes on, and rewinds", async () => {
  const server = await serveAgent(['a1', request('identity', { value: 1 }), 'a2', 'a3', 'again'], {
    store: rewindable(stores.InMemorySessionStore()),
  });
  const id = crypto.randomUUID();
  for (const text of ['q1', 'q2']) {
    await server.agent.run({ message: { role: 'user', content: [{ text }] } }, { init: { sessionId: id } });
  }
  const chat = await (await reload(server, { id })).say('q3');
  expect(chat.lines).toEqual(['user: q1', 'assistant: a1', 'user: q2', 'assistant: a2', 'user: q3', 'assistant: a3']);
  await chat.regenerate({ messageId: chat.messages[3].id });
  expect(linesOf(server.prompts[4])).toEqual(['user: q1', 'model: a1', 'user: q2']);
  expect((await reload(server, chat)).lines).toEqual(chat.lines);
});
