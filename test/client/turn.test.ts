import { GenkitChatError, GenkitChatTransport } from 'genkit-chat-transport/client';
import { describe, expect, test, vi } from 'vitest';
import { genkitBeta, hold, linesOf, request, serveAgent } from '../support/agent';
import { chatWith, chunksOf, outline, send, TestChat, transportTo, typesOf, userSays } from '../support/chat';
import { fetchOf, resultFrame, textFrame } from '../support/http';

const { GenkitError, UserFacingError } = genkitBeta;
const image = { media: { url: 'data:image/gif;base64,R0lG' } };

describe('an answer', () => {
  test('streams as start, a step and finish, which names its snapshot', async () => {
    const server = await serveAgent([['a', 'b', 'c']]);
    const id = crypto.randomUUID();
    const chunks = await chunksOf(send(transportTo(server), { chatId: id }));
    expect(typesOf(chunks).join(' ')).toBe(
      'start start-step text-start text-delta text-delta text-delta text-end finish-step finish',
    );
    const { snapshotId } = await server.snapshotOf({ id });
    expect(chunks.at(-1)).toMatchObject({ finishReason: 'stop', messageMetadata: { genkit: { snapshotId } } });
  });

  test('shows a token while the model is still thinking of the next', async () => {
    const pause = hold();
    const chat = chatWith(await serveAgent([['One', pause, ' two']]));
    const turn = chat.say('count');
    await chat.shows('One');
    expect(chat.status).toBe('streaming');
    pause.release();
    await turn;
    expect(chat.answer).toBe('One two');
  });

  test('needs no timer, and merges only a backlog', async () => {
    vi.useFakeTimers();
    const deltasOf = async (count) => {
      const fetch = fetchOf([textFrame('x').repeat(count) + resultFrame()]);
      const chunks = await chunksOf(send(transportTo({ url: '/agent' }, { fetch })));
      return chunks.flatMap((chunk) => chunk.delta ?? []);
    };
    const [few, many] = [await deltasOf(3), await deltasOf(500)];
    vi.useRealTimers();
    expect(few).toEqual(['x', 'x', 'x']);
    expect(many.length).toBeLessThan(10);
    expect(many.join('')).toBe('x'.repeat(500));
  });

  test('keeps reasoning, text, files and other parts in order, with their metadata', async () => {
    const signed = { reasoning: 'hm', metadata: { signature: 's1' } };
    const chat = await chatWith(
      await serveAgent([[signed, 'a', image, { reasoning: 'so' }, { data: { n: 1 } }, 'b']]),
    ).say('go');
    expect(outline(chat.lastMessage)).toEqual([
      'reasoning hm',
      'text a',
      'file image/gif',
      'reasoning so',
      'data-genkit {"data":{"n":1}}',
      'text b',
    ]);
    expect(chat.lastMessage.parts[1].providerMetadata).toEqual({ genkit: { signature: 's1' } });
  });

  test.each([
    ['nothing', [{ keep: { text: 'All' } }, { keep: image }], ['text All', 'file image/gif']],
    ['the start', ['Al', { keep: { text: 'l' } }], ['text All']],
    ['the text but not the image', ['All', { keep: image }], ['text All', 'file image/gif']],
    ['everything', ['All', image], ['text All', 'file image/gif']],
  ])('is whole, and shows once, when the model streamed %s', async (_, reply, expected) => {
    const chat = await chatWith(await serveAgent([reply])).say('go');
    expect(outline(chat.lastMessage)).toEqual(expected);
  });

  test("gives the SDK's finish reason", async () => {
    const chat = chatWith(
      await serveAgent([
        'a',
        ['b', { finishReason: 'length' }],
        ['c', { finishReason: 'other' }],
        request('question', {}),
      ]),
    );
    await chat.say('1', '2', '3', '4');
    expect(chat.finishes.map(({ finishReason }) => finishReason)).toEqual(['stop', 'length', 'other', 'tool-calls']);
  });

  test('hands out custom state whole and artifacts one by one, and keeps neither in the message', async () => {
    const replies = [
      request('note', { text: 'a' }),
      [request('note', { text: 'b' }), request('write', { name: 'f', text: 'v1' })],
      'ok',
    ];
    const chat = await chatWith(await serveAgent(replies)).say('go');
    expect(chat.dataOf('data-custom')).toEqual([{ notes: ['a'] }, { notes: ['a', 'b'] }]);
    expect(chat.dataOf('data-artifact')).toEqual([{ name: 'f', parts: [{ text: 'v1' }] }]);
    expect(typesOf(chat.lastMessage.parts).filter((type) => type.startsWith('data-'))).toEqual([]);
  });
});

describe('a request', () => {
  test('continues the session of its own chat, on a shared transport', async () => {
    const server = await serveAgent(['to ann', 'to bob', 'again']);
    const transport = transportTo(server);
    const [ann, bob] = [new TestChat({ transport }), new TestChat({ transport })];
    await ann.say('ann');
    await bob.say('bob');
    await ann.say('more');
    expect(linesOf(server.prompts[2])).toEqual(['user: ann', 'model: to ann', 'user: more']);
  });

  test("carries the user's files and metadata, and no blank text", async () => {
    const server = await serveAgent(['ok']);
    const files = [{ type: 'file', mediaType: 'image/gif', url: image.media.url }];
    await chatWith(server).sendMessage({ text: '', files, metadata: { locale: 'sv' } });
    expect(server.prompts[0][0].content).toEqual([{ media: { ...image.media, contentType: 'image/gif' } }]);
    expect(server.prompts[0][0].metadata.locale).toBe('sv');
  });

  test('resolves its options anew each time, and lets per-call values win', async () => {
    const server = await serveAgent(['a', 'b']);
    const fetch = vi.fn(globalThis.fetch);
    let count = 0;
    const headers = async () => ({
      'X-Count': `${++count}`,
      'X-Who': 'transport',
      Accept: 'text/html',
      'X-None': undefined,
    });
    const chat = chatWith(server, {
      fetch,
      headers,
      credentials: () => 'include',
      body: () => ({ a: 1, b: 1, init: 'mine' }),
    });
    await chat.say('1');
    await chat.sendMessage({ text: '2' }, { headers: new Headers({ 'x-who': 'call' }), body: { b: 2, data: 'mine' } });
    expect(server.turns[1]).toMatchObject({
      a: 1,
      b: 2,
      init: { sessionId: chat.id },
      data: { message: { role: 'user' } },
      headers: { 'x-count': '2', 'x-who': 'call', accept: 'text/event-stream' },
    });
    expect(server.turns[1].headers).not.toHaveProperty('x-none');
    expect(fetch.mock.calls[0][1].credentials).toBe('include');
  });

  test('takes a chat id that is no UUID only through the sessionId option', async () => {
    const server = await serveAgent(['ok']);
    const refused = await chatWith(server, {}, { id: 'chat-1' }).say('hi');
    expect(refused.error.message).toMatch(/"chat-1" is not a UUID.*sessionId/);
    await chatWith(server, { sessionId: (id) => `team-${id}` }, { id: 'chat-1' }).say('hi');
    expect(server.turns.map(({ init }) => init)).toEqual([{ sessionId: 'team-chat-1' }]);
  });

  test('is not made for a blank message', async () => {
    const server = await serveAgent([]);
    const chunks = await chunksOf(send(transportTo(server), { messages: [userSays(' \n')] }));
    expect(chunks).toMatchObject([
      { type: 'start' },
      { errorText: 'INVALID_ARGUMENT: No user message to send.' },
      { type: 'finish' },
    ]);
    expect(server.turns).toEqual([]);
  });

  test('needs a url', () => {
    expect(() => new GenkitChatTransport({ api: '/agent' })).toThrow(/url option/);
  });
});

describe('a failure', () => {
  test('keeps the text so far, and gives onError what the SDK drops', async () => {
    const failure = new GenkitError({
      status: 'RESOURCE_EXHAUSTED',
      message: 'slow down',
      detail: { prompt: 'secret' },
    });
    const pause = hold();
    const onError = vi.fn();
    const chat = await chatWith(await serveAgent(['first', ['Half', pause, failure]]), { onError }).say('1');
    const turn = chat.say('2');
    await chat.shows('Half');
    pause.release();
    await turn;
    expect(chat.error.message).toBe('RESOURCE_EXHAUSTED: slow down');
    expect(chat.lastMessage.parts[1]).toMatchObject({ text: 'Half', state: 'done' });
    expect(onError).toHaveBeenCalledExactlyOnceWith(expect.any(GenkitChatError));
    expect(onError.mock.calls[0][0]).toMatchObject({ status: 'RESOURCE_EXHAUSTED', details: { prompt: 'secret' } });
  });

  test('before any content leaves no bubble, even after custom state has come', async () => {
    const note = () => server.ai.currentSession().updateCustom(() => ({ busy: true }));
    const server = await serveAgent([[note, new Error('down')]]);
    const chat = await chatWith(server).say('hi');
    expect(chat.error.message).toBe('INTERNAL: down');
    expect(chat.lines).toEqual(['user: hi']);
    expect(chat.dataOf('data-custom')).toEqual([{ busy: true }]);
  });

  test('to sign in has its HTTP status, and is posted once', async () => {
    const contextProvider = () => Promise.reject(new UserFacingError('UNAUTHENTICATED', 'who are you'));
    const server = await serveAgent([], { contextProvider });
    const onError = vi.fn();
    await chatWith(server, { onError }).say('hi');
    expect(onError.mock.calls[0][0]).toMatchObject({ message: 'UNAUTHENTICATED: who are you', httpStatus: 401 });
    expect(server.turns).toHaveLength(1);
  });

  test('of an option is an error chunk, whatever onError then does', async () => {
    const cause = new Error('no token');
    const onError = vi.fn(() => Promise.reject(new Error('the handler broke')));
    const chunks = await chunksOf(
      send(transportTo({ url: '/agent' }, { headers: () => Promise.reject(cause), onError })),
    );
    expect(chunks[1]).toEqual({ type: 'error', errorText: 'UNKNOWN: no token' });
    expect(onError.mock.calls[0][0].cause).toBe(cause);
  });
});

describe('an abort', () => {
  test('settles the parts and ends without an error, whatever its reason', async () => {
    const pause = hold();
    const server = await serveAgent([['Wait', request('forecast', { city: 'Rome' })]], { beforeTool: pause });
    const controller = new AbortController();
    const onError = vi.fn();
    const types = [];
    for await (const { type } of await send(transportTo(server, { onError }), { abortSignal: controller.signal })) {
      types.push(type);
      if (type === 'tool-input-available') {
        controller.abort(new RangeError('mine'));
      }
    }
    expect(types.slice(-4)).toEqual(['tool-output-error', 'finish-step', 'abort', 'finish']);
    expect(onError).not.toHaveBeenCalled();
  });

  test('before the request sends nothing, and does not wait for an option', async () => {
    const fetch = vi.fn();
    const early = await chunksOf(send(transportTo({ url: '/a' }, { fetch }), { abortSignal: AbortSignal.abort() }));
    const headers = () => new Promise(() => {});
    const stuck = await chunksOf(
      send(transportTo({ url: '/a' }, { fetch, headers }), { abortSignal: AbortSignal.timeout(5) }),
    );
    expect(typesOf(early)).toEqual(['start', 'abort', 'finish']);
    expect(typesOf(stuck)).toEqual(['start', 'abort', 'finish']);
    expect(fetch).not.toHaveBeenCalled();
  });
});
