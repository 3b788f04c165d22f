import { rewindable } from 'genkit-chat-transport';
import { describe, expect, test, vi } from 'vitest';
import { genkitBeta, linesOf, request, serveAgent, stores, viaJson } from '../support/agent';
import { chatWith, MemoryStorage, reload, userSays } from '../support/chat';
import { newTab, serveChats } from '../support/chat-server';
import { resultFrame } from '../support/http';
import { replayable } from '../support/slow-network';

const fileOf = (mediaType, data = 'AAAA') => ({ type: 'file', mediaType, url: `data:${mediaType};base64,${data}` });
const failure = (status) => new genkitBeta.GenkitError({ status, message: 'not this' });
const lastPromptOf = (server) => linesOf(server.prompts.at(-1));

/** A model that fails on any prompt with `text` in it. */
const refusing =
  (text, status = 'INVALID_ARGUMENT', otherwise = () => 'ok') =>
  (prompt) =>
    linesOf(prompt).join().includes(text) ? failure(status) : otherwise(prompt);
const askingFirst = (prompt) => (linesOf(prompt).at(-1) === 'user: go' ? request('question', {}) : 'ok');

const behindGateway = (url, init) =>
  init.body.length > 20_000 ? Promise.resolve(new Response('Too large', { status: 413 })) : fetch(url, init);

const agents = [
  ['with a store', () => ({})],
  ['with rewindable', () => ({ store: rewindable(stores.InMemorySessionStore()) })],
  ['without a store', () => ({ store: null })],
];

describe.each(agents)('%s, the next message gets through after', (_, options) => {
  test('a file that the model refuses, and brings its text', async () => {
    const server = await serveAgent(refusing('image/tiff'), options());
    const chat = chatWith(server);
    await chat.sendMessage({ text: 'look', files: [fileOf('image/tiff')] });
    await chat.say('well?');
    expect(chat.status).toBe('ready');
    expect(lastPromptOf(server)).toEqual(['user: look | well?']);
  });

  test('a file that a gateway refuses', async () => {
    const server = await serveAgent(() => 'ok', options());
    const chat = await chatWith(server, { fetch: behindGateway }).say('q1');
    await chat.sendMessage({ files: [fileOf('image/png', 'A'.repeat(30_000))] });
    await chat.say('q3');
    expect(lastPromptOf(server)).toEqual(['user: q1', 'model: ok', 'user: q3']);
  });

  test('a text that the model blocks', async () => {
    const server = await serveAgent(refusing('rude', 'FAILED_PRECONDITION'), options());
    await chatWith(server).say('q1', 'rude', 'sorry');
    expect(lastPromptOf(server)).toEqual(['user: q1', 'model: ok', 'user: sorry']);
  });

  test('a text that was typed past a call and refused', async () => {
    const server = await serveAgent(refusing('rude', 'INVALID_ARGUMENT', askingFirst), options());
    const chat = await chatWith(server).say('go', 'rude', 'sorry');
    expect(chat.status).toBe('ready');
    expect(lastPromptOf(server).at(-1)).toContain('sorry');
  });

  test('a file that was sent past a call and refused', async () => {
    const server = await serveAgent(refusing('image/tiff', 'INVALID_ARGUMENT', askingFirst), options());
    const chat = await chatWith(server).say('go');
    await chat.sendMessage({ files: [fileOf('image/tiff')] });
    await chat.say('sorry');
    expect(chat.status).toBe('ready');
    expect(lastPromptOf(server).at(-1)).toContain('sorry');
  });
});

describe.each(agents)('%s, the chat goes on from before an answer to a call', (_, options) => {
  test.each([
    ['the model', 'poison'],
    ['a gateway', 'x'.repeat(30_000)],
  ])('that %s refuses', async (_, output) => {
    const server = await serveAgent(refusing('poison', 'INVALID_ARGUMENT', askingFirst), options());
    const chat = await chatWith(server, { fetch: behindGateway }).say('hi', 'go');
    await chat.respond(chat.cards[0], { output });
    expect(chat.status).toBe('error');
    await chat.say('forget it', 'next');
    expect(lastPromptOf(server)).toEqual(['user: hi', 'model: ok', 'user: go | forget it', 'model: ok', 'user: next']);
  });
});

test('a refused answer in the first turn, which a plain store cannot go back past, does not end the chat', async () => {
  const server = await serveAgent(refusing('poison', 'INVALID_ARGUMENT', askingFirst));
  const chat = await chatWith(server).say('go');
  await chat.respond(chat.cards[0], { output: 'poison' });
  await chat.say('forget it');
  expect(chat.answer).toBe('ok');
});

test.each([
  ['a denial', (chat) => chat.decide(chat.cards[0], { approved: false })],
  ['a skip', () => {}],
])("%s that fails Go's check of the tool's output schema does not end the chat", async (_, act) => {
  const refused = resultFrame({
    finishReason: 'failed',
    error: { status: 'INVALID_ARGUMENT', message: 'output validation failed' },
  });
  const checkingOutputs = async (url, init) =>
    JSON.parse(init.body).data.resume?.respond ? new Response(refused) : fetch(url, init);
  const server = await serveAgent(['a1', request('pay', { sum: 1 }), 'Fine.']);
  const chat = await chatWith(server, { fetch: checkingOutputs, needsApproval: ['pay'] }).say('q1', 'pay');
  await act(chat);
  await chat.say('never mind');
  expect(lastPromptOf(server)).toEqual(['user: q1', 'model: a1', 'user: pay | never mind']);
  expect((await reload(server, chat)).answer).toBe('Fine.');
});

test('on the chat server, the next message skips a call whose answer is too large to send', async () => {
  const server = await serveChats(askingFirst);
  const chat = await newTab(server, { fetch: behindGateway }).say('go');
  await chat.respond(chat.cards[0], { output: 'x'.repeat(30_000) });
  await chat.say('forget it');
  expect(lastPromptOf(server).slice(2)).toEqual([expect.stringContaining('skipped'), 'user: forget it']);
});

test('a turn whose reconnect is refused is not sent again in another form', async () => {
  const server = await serveAgent([request('question', {})]);
  const fetch = vi.fn(globalThis.fetch);
  const chat = await chatWith(server, { fetch, reconnect: { initialDelayMs: 1 } }).say('go');
  fetch.mockResolvedValueOnce(new Response('', replayable)).mockResolvedValueOnce(new Response('', { status: 400 }));
  await chat.say('never mind');
  expect(fetch).toHaveBeenCalledTimes(3);
});

test('a turn that has run a tool is not sent again when the model then refuses', async () => {
  const server = await serveAgent([
    request('question', {}),
    request('identity', { value: 1 }),
    failure('INVALID_ARGUMENT'),
  ]);
  await chatWith(server).say('go', 'never mind');
  expect(server.prompts).toHaveLength(3);
});

describe('a refused file', () => {
  async function refusedFile(status?, config?) {
    const server = await serveAgent(refusing('image/tiff', status));
    const chat = await chatWith(server, config).say('q1');
    await chat.sendMessage({ text: 'look', files: [fileOf('image/tiff')] });
    return { server, chat };
  }

  test('stays behind after a reload on another device', async () => {
    const { server, chat } = await refusedFile();
    await (await reload(server, chat, { storage: new MemoryStorage() })).say('well?');
    expect(lastPromptOf(server).at(-1)).toBe('user: look | well?');
  });

  test('stays behind after a reload from messages that the app kept', async () => {
    const { server, chat } = await refusedFile();
    await chatWith(server, {}, { id: chat.id, messages: viaJson(chat.messages) }).say('well?');
    expect(lastPromptOf(server).at(-1)).toBe('user: look | well?');
  });

  test('travels twice more if the error was vague', async () => {
    const { server, chat } = await refusedFile('INTERNAL');
    await chat.say('again');
    const hadFile = server.prompts.slice(2).map((prompt) => linesOf(prompt).join().includes('tiff'));
    expect([chat.status, hadFile]).toEqual(['ready', [true, true, false]]);
  });

  test('travels again when the user retries it', async () => {
    const { server, chat } = await refusedFile();
    await chat.regenerate();
    expect(lastPromptOf(server).at(-1)).toBe('user: image/tiff | look');
  });

  test('leaves nothing in storage once a turn has finished', async () => {
    const storage = new MemoryStorage();
    await (await refusedFile(undefined, { storage })).chat.say('well?');
    expect(storage.size).toBe(0);
  });

  test('does not hold back the file that an edit puts in its place', async () => {
    const server = await serveAgent([failure('INVALID_ARGUMENT'), failure('UNAVAILABLE'), 'ok']);
    const chat = chatWith(server);
    await chat.sendMessage({ files: [fileOf('image/tiff')] });
    await chat.sendMessage({ files: [fileOf('image/png')], messageId: chat.messages[0].id });
    await chat.say('well?');
    expect(lastPromptOf(server)).toEqual(['user: image/png | well?']);
  });
});

test.each(agents)(
  "%s, an account's 400 costs no file and no question, and gives the first error",
  async (_, options) => {
    const account = { isEmpty: true };
    const refusal = () =>
      new genkitBeta.GenkitError({ status: 'INVALID_ARGUMENT', message: `call ${server.prompts.length}` });
    const server = await serveAgent(() => (account.isEmpty ? refusal() : 'ok'), options());
    const chat = chatWith(server);
    await chat.sendMessage({ text: 'look', files: [fileOf('image/png')] });
    expect((await chat.say('hello?')).error.message).toContain('call 2');
    account.isEmpty = false;
    await chat.say('again');
    expect(lastPromptOf(server).at(-1)).toBe('user: image/png | look | hello? | again');
  },
);

test.each([
  ['too many parts', [{ ...userSays(''), parts: Array(1001).fill({ type: 'text', text: 'a' }) }], 1],
  ['too many messages', Array.from({ length: 150 }, () => userSays('a')), 2],
])('on the chat server, a later message gets through after %s', async (_, messages, errors) => {
  const server = await serveChats(['ok']);
  const onError = vi.fn();
  const chat = newTab(server, { onError }, { messages });
  await chat.sendMessage();
  await chat.say(...Array(errors).fill('well?'));
  expect([chat.answer, onError.mock.calls.length]).toEqual(['ok', errors]);
});
