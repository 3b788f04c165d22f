import * as mapping from 'genkit-chat-transport';
import { expect, test } from 'vitest';
import { request, serveAgent } from '../support/agent';
import { chatWith, outline, userSays } from '../support/chat';

const { mapGenkitMessageToUI, mapUIMessageToGenkit, mapUIPartToGenkit, messagesFromSnapshot } = mapping;
const card = (toolCallId, output?) => ({
  type: 'tool-find',
  toolCallId,
  input: 1,
  state: output === undefined ? 'input-available' : 'output-available',
  output,
});
const answer = (...parts) => ({ id: 'a', role: 'assistant', parts });
const metadata = { signature: 's' };

test.each([
  [{ type: 'text', text: 'a', metadata }, [{ text: 'a', metadata }]],
  [{ type: 'text', text: 'a', metadata: ['no'], providerMetadata: { genkit: metadata } }, [{ text: 'a' }]],
  [{ type: 'reasoning', text: 'a' }, [{ reasoning: 'a' }]],
  [{ type: 'reasoning', text: '' }, []],
  [{ type: 'file', url: 'u', mediaType: 'a/b', filename: 'f' }, [{ media: { url: 'u', contentType: 'a/b' } }]],
  [{ ...card('r'), type: 'tool-my-tool' }, [{ toolRequest: { ref: 'r', name: 'my-tool', input: 1 } }]],
  [
    { ...card('r', 0), metadata },
    [
      { toolRequest: { ref: 'r', name: 'find', input: 1 }, metadata },
      { toolResponse: { ref: 'r', name: 'find', output: 0 }, metadata },
    ],
  ],
  [{ type: 'data-genkit', data: { custom: { a: 1 } } }, [{ custom: { a: 1 } }]],
  [{ type: 'data-mine', data: { a: 1 } }, []],
  [{ type: 'source-url', sourceId: 's', url: 'u' }, []],
  [{ type: 'step-start' }, []],
])('mapUIPartToGenkit(%j)', (part, expected) => {
  expect(mapUIPartToGenkit(part)).toStrictEqual(expected);
});

test('roles map both ways', () => {
  const toGenkit = (role) => mapUIMessageToGenkit({ id: '', role, parts: [] }).role;
  const toUI = (role) => mapGenkitMessageToUI({ role, content: [] }).role;
  expect(['assistant', 'system', 'user', 'other'].map(toGenkit)).toEqual(['model', 'system', 'user', 'user']);
  expect(['model', 'system', 'user', 'tool'].map(toUI)).toEqual(['assistant', 'system', 'user', 'assistant']);
});

test('a message survives the round trip, and no made-up id becomes a ref', () => {
  const content = [
    { reasoning: 'r', metadata },
    { text: '', metadata },
    { data: [1] },
    request('f', 1),
    request('f', 2, '0'),
    request('f', 3, '0'),
  ];
  const mapped = mapGenkitMessageToUI({ role: 'model', content });
  expect(new Set(mapped.parts.slice(3).map(({ toolCallId }) => toolCallId)).size).toBe(3);
  expect(mapUIMessageToGenkit(mapped)).toStrictEqual({ role: 'model', content });
});

test('mapGenkitMessageToUI fills in the outputs that it is given', () => {
  const message = { role: 'model', content: [request('find', 1, 'a'), request('find', 1, 'b')] };
  expect(mapGenkitMessageToUI(message, new Map([['a', false]]), 'id')).toStrictEqual({
    id: 'id',
    role: 'assistant',
    parts: [card('a', false), { type: 'tool-find', toolCallId: 'b', input: 1, state: 'input-available' }],
  });
});

test('an array of messages is listed one to one, with each response on its own request', () => {
  const step = (output, ref?) => [
    { role: 'model', content: [request('find', {}, ref)] },
    { role: 'tool', content: [{ toolResponse: { name: 'find', ref, output } }] },
  ];
  const messages = messagesFromSnapshot([
    { role: 'user', content: [{ text: 'q' }] },
    ...step(1, '0'),
    ...step(2, '0'),
    ...step(3),
    { role: 'model', content: [{ text: '' }] },
  ]);
  expect(messages.map((message) => `${message.id} ${outline(message)}`)).toEqual([
    'restored-0 text q',
    'restored-1 find {} → 1',
    'restored-3 find {} → 2',
    'restored-5 find {} → 3',
  ]);
});

test.each([
  ['an answer', (chat) => chat.respond(chat.cards[1], { output: 'yes' })],
  ['a message', (chat) => chat.say('skip it')],
])('a chat goes on from a listed array with %s', async (_, goOn) => {
  const server = await serveAgent([[request('identity', { value: 0 }), request('question', {})], 'ok']);
  const first = await chatWith(server).say('go');
  const chat = chatWith(
    server,
    {},
    { id: first.id, messages: messagesFromSnapshot((await server.snapshotOf(first)).state.messages) },
  );
  expect(chat.cards.map(mapping.getInterrupt)).toEqual([undefined, true]);
  await goOn(chat);
  expect(chat.answer).toBe('ok');
  expect(server.prompts[1].at(-1).content).toHaveLength(2);
});

test('resolved tool results come newest message first, once for each id', () => {
  const messages = [
    answer(card('a', 'old'), card('b', null)),
    userSays('q'),
    answer(card('a', 'new'), card('c')),
    userSays(' '),
  ];
  const resultsOf = (found) => found.map(({ result }) => result);
  expect(mapping.extractResolvedToolResults(messages)).toEqual([
    { toolCallId: 'a', toolName: 'find', input: 1, result: 'new' },
    { toolCallId: 'b', toolName: 'find', input: 1, result: null },
  ]);
  expect(resultsOf(mapping.currentTurnResolvedTools(messages))).toEqual(['new']);
  expect(mapping.currentTurnResolvedTools(messages.slice(0, 2))).toEqual([]);
});

test('a user message is empty without a file and with only white space', () => {
  const attached = { id: 'f', role: 'user', parts: [{ type: 'file', url: 'u', mediaType: 'a/b' }] };
  const messages = [userSays('q'), attached, userSays('\n'), answer()];
  expect(mapping.findLastUserMessage(messages)).toEqual(messages[2]);
  expect(mapping.findLastNonEmptyUserMessage(messages)).toEqual(attached);
  expect(mapping.findLastUserMessage([])).toBeUndefined();
});

test('the restart marker is the one that apps have stored', () => {
  expect(mapping.restartInterrupt()).toStrictEqual({ __genkitVercelAiRestart__: true });
  expect(mapping.restartInterrupt({ a: 1 })).toStrictEqual({ __genkitVercelAiRestart__: true, metadata: { a: 1 } });
});
