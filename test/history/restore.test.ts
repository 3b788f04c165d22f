import { setTimeout as sleep } from 'node:timers/promises';
import { messagesFromSnapshot, restartInterrupt, rewindable } from 'genkit-chat-transport';
import { describe, expect, test, vi } from 'vitest';
import { genkitBeta, hold, linesOf, request, responsesIn, serveAgent, stores, tempFolder } from '../support/agent';
import { chatWith, expectRestoreToEqualScreen, outline, reload, TestChat, transportTo, until } from '../support/chat';
import { serveBytes } from '../support/http';

const file = { type: 'file', filename: 'scan.png', mediaType: 'image/png', url: 'data:image/png;base64,AAAA' };
const approvals = { needsApproval: ['pay'] };

/** Lets a stopped turn finish, and waits until the store has been asked to save it. */
async function finishLate(store, pause) {
  const save = vi.spyOn(store, 'saveSnapshot');
  pause.release();
  await until(() => expect(save).toHaveResolved());
}

describe('a restore', () => {
  test('equals the screen: ids, metadata, steps, files and their names', async () => {
    const drawn = { media: { url: file.url, contentType: 'image/png' } };
    const server = await serveAgent([
      [{ reasoning: 'hm' }, 'Look.', request('note', { text: 'n' }), request('write', { name: 'f', text: 't' })],
      ['Here.', drawn],
      [],
    ]);
    const chat = chatWith(server);
    await chat.sendMessage({
      parts: [file, { type: 'text', text: '' }, { type: 'data-quote', data: 1 }, { type: 'text', text: 'see' }],
      metadata: { page: 2 },
    });
    await chat.say('and?');
    await expectRestoreToEqualScreen(server, chat);
    const loaded = await transportTo(server).loadChat(chat.id);
    expect(loaded).toEqual({
      messages: messagesFromSnapshot(await server.snapshotOf(chat)),
      custom: { notes: ['n'] },
      artifacts: [{ name: 'f', parts: [{ text: 't' }] }],
    });
  });

  test('of a new chat is empty', async () => {
    const empty = { messages: [], custom: undefined, artifacts: [] };
    for (const server of [await serveAgent([]), await serveBytes('{"result":null}'), await serveBytes('{}')]) {
      expect(await transportTo(server).loadChat(crypto.randomUUID())).toEqual(empty);
    }
    expect(messagesFromSnapshot(undefined)).toEqual([]);
  });

  test.each([
    [404, 'Cannot POST', /HTTP 404.*getSnapshotDataAction/],
    [404, 'The page could not be found\n\nNOT_FOUND', /HTTP 404/],
    [200, '<html>', /an HTML page/],
    [500, '{"status":"INTERNAL","message":"Internal Error"}', /^INTERNAL/],
  ])('fails, and is not empty, on HTTP %i %s', async (status, body, message) => {
    await expect(transportTo(await serveBytes(body, { status })).loadChat(crypto.randomUUID())).rejects.toThrow(
      message,
    );
  });

  test('asks a route beside the url, with its query', async () => {
    const fetch = vi.fn(async () => Response.json({}));
    for (const url of ['/a', '/a/', 'https://example.com/a?key=1/2']) {
      await transportTo({ url }, { fetch }).loadChat(crypto.randomUUID());
    }
    expect(fetch.mock.calls.map(([url]) => url)).toEqual([
      '/a/getSnapshot',
      '/a/getSnapshot',
      'https://example.com/a/getSnapshot?key=1/2',
    ]);
  });

  test('leaves an approval open to be answered, once among two tabs', async () => {
    const server = await serveAgent([request('pay', { sum: 3 }), 'Paid.']);
    const first = await chatWith(server, approvals).say('pay');
    const second = await reload(server, first, approvals);
    for (const tab of [second, first]) {
      await tab.decide(tab.cards[0], { approved: true });
    }
    expect(second.answer).toBe('Paid.');
    expect(first.status).toBe('error');
    expect(server.ran()).toEqual(['pay']);
    await expectRestoreToEqualScreen(server, second, approvals);
  });

  test('of a failed turn ends in its question, which is then asked once', async () => {
    const server = await serveAgent(['a1', new Error('busy'), 'a2']);
    const chat = await reload(server, await chatWith(server).say('q1', 'q2'));
    expect(chat.lines).toEqual(['user: q1', 'assistant: a1', 'user: q2']);
    await chat.sendMessage();
    expect(linesOf(server.prompts[2])).toEqual(['user: q1', 'model: a1', 'user: q2']);
  });

  test("of another client's session goes on, and rewinds with rewindable", async () => {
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

  test('takes a message whose empty content Go has left out', () => {
    const messages = [{ role: 'user', content: [{ text: 'q' }] }, { role: 'model' }];
    expect([{ state: { messages } }, messages].map((stored) => messagesFromSnapshot(stored).map(outline))).toEqual([
      [['text q'], []],
      [['text q']],
    ]);
  });

  test('hides what middleware added', async () => {
    const addContext = (modelRequest, next) => {
      const last = modelRequest.messages.at(-1);
      if (last.role === 'user') {
        last.content.push({ text: 'context' });
      }
      modelRequest.messages.push({ role: 'user', content: [{ text: 'injected' }] });
      return next(modelRequest);
    };
    const server = await serveAgent([request('identity', {}), 'ok'], { use: [addContext] });
    const chat = await chatWith(server).say('q');
    expect(JSON.stringify(await server.snapshotOf(chat))).toMatch(/context.*injected/);
    await expectRestoreToEqualScreen(server, chat);
  });
});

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

describe('on a plain store', () => {
  test('a redone first turn is appended for the model, and hidden from a restore', async () => {
    const server = await serveAgent(['bad', 'good']);
    const chat = await chatWith(server).say('q1');
    await chat.regenerate();
    expect(linesOf(server.prompts[1])).toEqual(['user: q1', 'model: bad', 'user: q1']);
    await expectRestoreToEqualScreen(server, chat);
  });

  test.each([[true], [false]])(
    'a redone turn closes the call that it leaves open (branching: %s)',
    async (branching) => {
      const server = await serveAgent([request('question', {}), 'good']);
      const chat = await chatWith(server, { branching }).say('q1');
      await chat.regenerate();
      expect(responsesIn(server.prompts[1])).toMatchObject([{ output: { skipped: true, userMessage: 'q1' } }]);
      await expectRestoreToEqualScreen(server, chat);
    },
  );

  test('branching: false never names a snapshot', async () => {
    const server = await serveAgent(['a1', request('question', {}), 'bad', 'good'], {
      store: stores.FileSessionStore({ rejectBranchingSessions: true }),
    });
    const chat = await chatWith(server, { branching: false }).say('q1', 'q2', 'q3');
    await chat.regenerate();
    expect(chat.answer).toBe('good');
    expect(server.turns.map(({ init }) => init)).toEqual(Array(4).fill({ sessionId: chat.id }));
  });

  test('a pruned snapshot falls back to the session, and the model runs once', async () => {
    const server = await serveAgent(['a1', 'a2', 'a3', 'new'], {
      store: stores.FileSessionStore({ maxPersistedChainLength: 1 }),
    });
    const chat = await chatWith(server).say('q1', 'q2', 'q3');
    await chat.sendMessage({ text: 'q2 edited', messageId: chat.messages[2].id });
    expect(server.prompts).toHaveLength(4);
    expect(server.turns.at(-1).init).toEqual({ sessionId: chat.id });
    await expectRestoreToEqualScreen(server, chat);
  });

  test("a model's own NOT_FOUND is not taken for a pruned snapshot", async () => {
    const server = await serveAgent([
      'a1',
      new genkitBeta.GenkitError({ status: 'NOT_FOUND', message: 'no such model' }),
    ]);
    const chat = await chatWith(server).say('q1', 'q2');
    expect(chat.error.message).toBe('NOT_FOUND: no such model');
    expect(server.turns).toHaveLength(2);
  });

  test('questions that failed or were stopped travel with the next', async () => {
    const pause = hold();
    const server = await serveAgent(['a1', new Error('busy'), ['Hm', pause], 'a4']);
    const chat = await chatWith(server).say('q1');
    await chat.sendMessage({ text: 'q2\n', files: [file], metadata: { n: 2 } });
    await chat.sayAndStop('q3', 'Hm');
    await chat.say('q4');
    expect(linesOf(server.prompts[3])).toEqual(['user: q1', 'model: a1', 'user: image/png | q2 | q3 | q4']);
    chat.messages = chat.messages.toSpliced(4, 1);
    await expectRestoreToEqualScreen(server, chat);
  });
});

describe('typing past an open call', () => {
  test('skips it in one request, and never restarts it', async () => {
    const server = await serveAgent([[request('identity', { value: 7 }), request('pay', { sum: 1 })], 'ok']);
    const chat = await chatWith(server, approvals, { autoSend: false }).say('pay');
    await chat.decide(chat.cards[1], { approved: true });
    await chat.say('wait, no');
    expect(responsesIn(server.prompts[1])).toMatchObject([
      { output: 7 },
      { output: { skipped: true, userMessage: 'wait, no' } },
    ]);
    expect(server.ran()).toEqual(['identity']);
    expect(server.turns).toHaveLength(2);
    expect(outline(chat.lastMessage)).toEqual(['text ok']);
    await expectRestoreToEqualScreen(server, chat, approvals);
  });

  test('closes the call for good', async () => {
    const server = await serveAgent([request('pay', { sum: 1 }), 'ok']);
    const chat = await chatWith(server, approvals).say('pay', 'no');
    await chat.decide(chat.cards[0], { approved: true });
    await chat.sendMessage();
    expect(chat.error.message).toBe('FAILED_PRECONDITION: A later message has skipped this call.');
    expect(server.ran()).toEqual([]);
  });

  test('with a file takes an unseen turn, or two, and the file arrives as media', async () => {
    const server = await serveAgent([request('question', {}), request('question', {}), 'unseen', 'A scan.']);
    const chat = await chatWith(server).say('go');
    await chat.sendMessage({ text: 'this', files: [file] });
    expect(linesOf(server.prompts[3]).at(-1)).toBe('user: image/png | this');
    expect(chat.lines).toEqual(['user: go', 'assistant: ', 'user: this', 'assistant: A scan.']);
    await expectRestoreToEqualScreen(server, chat);
  });

  test('with a file gives up on a model that only interrupts', async () => {
    const server = await serveAgent(() => request('question', {}));
    const chat = await chatWith(server).say('go');
    await chat.sendMessage({ files: [file] });
    expect(chat.error.message).toBe('ABORTED: Answer the call before you send a file.');
    expect(server.turns).toHaveLength(4);
  });

  test('after a stopped continuation tells the model the result on the screen', async () => {
    const pause = hold();
    const server = await serveAgent([request('pay', { sum: 1 }), ['Pa', pause], 'ok']);
    const chat = await chatWith(server, approvals).say('pay');
    await chat.addToolApprovalResponse({ id: chat.cards[0].approval.id, approved: true });
    await chat.shows('Pa');
    await chat.stop();
    pause.release();
    await sleep(20);
    await chat.say('and now?');
    expect(responsesIn(server.prompts[2])).toMatchObject([
      { output: { result: { paid: 1 }, userMessage: 'and now?' } },
    ]);
    expect(server.ran()).toEqual(['pay']);
  });
});
