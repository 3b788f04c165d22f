import * as sdk from 'ai';
import { messagesFromSnapshot } from 'genkit-chat-transport/client';
import { describe, expect, test, vi } from 'vitest';
import { hold, request, serveAgent, viaJson } from '../support/agent';
import {
  chatWith,
  expectRestoreToEqualScreen,
  MemoryStorage,
  outline,
  reload,
  TestChat,
  transportTo,
  until,
} from '../support/chat';
import { resultFrame } from '../support/http';

const durable = (script, options?) => serveAgent(script, { durable: true, ...options });
const replayOf = (...frames) => new Response(frames.join(''), { headers: { 'x-genkit-stream-id': 's' } });

/** Closes the page while `shown` is on it, and gives its storage as it was then. */
async function leave(chat, storage, shown) {
  await chat.shows(shown);
  const kept = new MemoryStorage(storage);
  await chat.stop();
  return kept;
}

async function leftMidAnswer(server, ...earlier) {
  const storage = new MemoryStorage();
  const chat = await chatWith(server, { storage }).say(...earlier);
  void chat.say('go');
  return { id: chat.id, chat, storage: await leave(chat, storage, 'One') };
}

describe('a reload', () => {
  test('mid-answer brings back the question and the rest, though resumed twice', async () => {
    const pause = hold();
    const server = await durable(['a1', ['One', pause, ' two']]);
    const { storage, id } = await leftMidAnswer(server, 'q1');
    const chat = await reload(server, { id }, { storage });
    expect(chat.lines).toEqual(['user: q1', 'assistant: a1', 'user: go']);
    const resumes = [chat.resumeStream(), chat.resumeStream()];
    await chat.shows('One');
    expect(storage.size).toBe(1);
    pause.release();
    await Promise.all(resumes);
    expect(chat.lines.slice(2)).toEqual(['user: go', 'assistant: One two']);
    expect(storage.size).toBe(0);
    await expectRestoreToEqualScreen(server, chat);
  });

  test('restored on the server gets the question from withTurnInFlight', async () => {
    const server = await durable(['a1', 'bad', ['One', hold()]]);
    const storage = new MemoryStorage();
    const chat = await chatWith(server, { storage }).say('q1', 'q2');
    void chat.sendMessage({ text: 'q2 edited', messageId: chat.messages[2].id });
    const transport = transportTo(server, { storage: await leave(chat, storage, 'One') });
    const restored = transport.withTurnInFlight(chat.id, messagesFromSnapshot(await server.snapshotOf(chat)));
    expect(restored.map(outline)).toEqual([['text q1'], ['text a1'], ['text q2 edited']]);
  });

  test('before the first token brings back the question', async () => {
    const [pause, storage] = [hold(), new MemoryStorage()];
    const server = await serveAgent([[pause]]);
    const chat = chatWith(server, { storage });
    void chat.say('go');
    await pause.reached;
    expect((await reload(server, chat, { storage: new MemoryStorage(storage) })).lines).toEqual(['user: go']);
    await chat.stop();
  });

  test.each([
    ['text', ' two', 0],
    ['a client tool', request('question', {}), 1],
  ])('after the turn has ended in %s shows it once', async (_, rest, toolCalls) => {
    const pause = hold();
    const server = await durable([['One', pause, rest]]);
    const { storage, id } = await leftMidAnswer(server);
    pause.release();
    await until(async () => expect(await server.snapshotOf({ id })).not.toBeNull());
    const onToolCall = vi.fn();
    const chat = await reload(server, { id }, { storage }, { onToolCall });
    await chat.resumeStream();
    expect(chat.messages).toHaveLength(2);
    expect(onToolCall.mock.calls.length).toEqual(toolCalls);
    expect(storage.size).toBe(0);
    await expectRestoreToEqualScreen(server, chat);
  });

  test('during a continuation keeps the steps before it, and runs nothing again', async () => {
    const [pause, storage] = [hold(), new MemoryStorage()];
    const calls = [
      request('identity', { value: 1 }),
      request('question', {}),
      request('pay', { sum: 1 }, 'yes'),
      request('pay', { sum: 2 }, 'no'),
    ];
    const server = await durable([
      ['Ask. ', ...calls],
      ['One', pause, ' two'],
    ]);
    const config = { storage, needsApproval: ['pay'] };
    const before = await chatWith(server, config).say('go');
    await before.respond(before.cards[1], { output: 'UTC' });
    await before.decide(before.cards[2], { approved: true });
    await before.addToolApprovalResponse({ id: before.cards[3].approval.id, approved: false, reason: 'dear' });

    const onToolCall = vi.fn();
    const chat = await reload(
      server,
      before,
      { ...config, storage: await leave(before, storage, 'Ask. One') },
      { onToolCall },
    );
    expect(chat.cards.map(({ state }) => state)).not.toContain('approval-requested');
    const resumed = chat.resumeStream();
    pause.release();
    await resumed;
    expect(chat.lines).toEqual(['user: go', 'assistant: Ask. One two']);
    expect(server.ran()).toEqual(['identity', 'pay']);
    expect(onToolCall.mock.calls).toEqual([]);
    expect(outline(chat.lastMessage)).toEqual(outline((await reload(server, chat, config)).lastMessage));
    if (process.env.SDK === 'ai7') {
      await sdk.validateUIMessages({ messages: viaJson(chat.messages) });
    }
  });

  test('after typing past calls shows their cards as the user left them', async () => {
    const storage = new MemoryStorage();
    const server = await durable([
      [request('question', {}), request('pay', {})],
      ['One', hold()],
    ]);
    const before = await chatWith(server, { storage }).say('go');
    await before.respond(before.cards[0], { output: 'yes' });
    void before.say('never mind');
    const chat = await reload(server, before, { storage: await leave(before, storage, 'One') });
    expect(chat.messages.map(outline)).toEqual(before.messages.slice(0, 3).map(outline));
  });

  test('of an agent without a store resumes, and the next turn has the whole history', async () => {
    const pause = hold();
    const server = await durable(['a1', ['One', pause, ' two'], 'a3'], { store: null });
    const left = await leftMidAnswer(server, 'q1');
    const transport = transportTo(server, { storage: left.storage });
    const chat = new TestChat({
      id: left.id,
      transport,
      messages: transport.withTurnInFlight(left.id, viaJson(left.chat.messages)),
    });
    pause.release();
    await chat.resumeStream();
    await chat.say('q3');
    expect(server.prompts[2].map(({ content }) => content.map(({ text }) => text).join(''))).toEqual([
      'q1',
      'a1',
      'go',
      'One two',
      'q3',
    ]);
  });

  test('after the server has forgotten the stream keeps the question, with no error', async () => {
    const server = await durable([['One', hold()]]);
    const { storage, id } = await leftMidAnswer(server);
    const restarted = await durable([]);
    const chat = await reload(
      server,
      { id },
      { storage, fetch: (url, init) => fetch(url.replace(server.origin, restarted.origin), init) },
    );
    await chat.resumeStream();
    expect(chat.status).toBe('ready');
    expect(chat.lines).toEqual(['user: go']);
    expect(storage.size).toBe(0);
  });

  test('after another tab has gone on shows that, and drops the old turn', async () => {
    const pause = hold();
    const server = await durable([['One', pause], 'redone', 'more']);
    const { storage, id } = await leftMidAnswer(server);
    pause.release();
    await until(async () => expect(await server.snapshotOf({ id })).not.toBeNull());
    const other = await reload(server, { id });
    await other.regenerate();
    await other.say('next');
    expect((await reload(server, { id }, { storage })).lines).toEqual(other.lines);
    expect(storage.size).toBe(0);
  });

  test('into a turn that fails leaves no empty bubble', async () => {
    const fetch = vi
      .fn(async () => replayOf(resultFrame({ finishReason: 'failed' })))
      .mockResolvedValueOnce(replayOf());
    const chat = await chatWith({ url: '/agent' }, { fetch, reconnect: false }).say('go');
    await chat.resumeStream();
    expect(chat.lines).toEqual(['user: go']);
    expect(chat.error.message).toBe('UNKNOWN: The agent failed.');
  });
});

test('a second chat in the page takes the stream over, so a client tool runs once', async () => {
  const pause = hold();
  const server = await durable([['One', pause, request('question', {})]]);
  const onToolCall = vi.fn();
  const unmounted = chatWith(server, {}, { onToolCall });
  const turn = unmounted.say('go');
  await unmounted.shows('One');
  const resumed = (await reload(server, unmounted, {}, { onToolCall })).resumeStream();
  pause.release();
  await Promise.all([turn, resumed]);
  expect(onToolCall).toHaveBeenCalledOnce();
});

test('a storage that throws never fails a turn', async () => {
  const blocked = () => {
    throw new DOMException('denied', 'SecurityError');
  };
  const server = await durable(['ok']);
  const config = { storage: { getItem: blocked, setItem: blocked, removeItem: blocked } };
  const chat = await reload(server, await chatWith(server, config).say('go'), config);
  await chat.resumeStream();
  expect(chat.status).toBe('ready');
  expect(chat.answer).toBe('ok');
  expect(server.turns).toHaveLength(1);
});
