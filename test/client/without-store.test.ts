import { restartInterrupt } from 'genkit-chat-transport/client';
import { expect, test } from 'vitest';
import { linesOf, request, serveAgent, viaJson } from '../support/agent';
import { chatWith, userSays } from '../support/chat';
import { serveBytes } from '../support/http';

const storeless = (script, options?) => serveAgent(script, { store: null, ...options });
const reopen = (server, { id, messages }) => chatWith(server, {}, { id, messages: viaJson(messages) });

test('is found out once, and remembers everything through JSON and a new transport', async () => {
  const signed = { keep: { reasoning: 'hm', metadata: { thoughtSignature: 'sig' } } };
  const first = [signed, request('note', { text: 'a' }), request('write', { name: 'f', text: 'v1' })];
  const server = await storeless([first, request('pay', { sum: 1 }), 'a1', request('note', { text: 'b' }), 'a2']);
  let chat = reopen(server, await chatWith(server).say('q1'));
  await chat.respond(chat.cards.at(-1), { output: restartInterrupt() });
  chat = await reopen(server, chat).say('q2');

  expect(server.turns.map(({ init }) => Object.keys(init)[0])).toEqual(['sessionId', 'state', 'state', 'state']);
  expect(server.turns[3].init.state).toMatchObject({ sessionId: chat.id, artifacts: [{ name: 'f' }] });
  expect(server.prompts[4][1].content[0]).toEqual(signed.keep);
  expect(linesOf(server.prompts[3]).slice(3)).toEqual([
    'model: pay()',
    'tool: {"paid":1,"resumed":true}',
    'model: a1',
    'user: q2',
  ]);
  expect(chat.dataOf('data-custom')).toEqual([{ notes: ['a', 'b'] }]);
});

test('a message typed past a call is a user message after its response', async () => {
  const server = await storeless([request('question', {}), 'ok', 'more']);
  await chatWith(server).say('q1', 'q2', 'q3');
  expect(linesOf(server.prompts[2])).toEqual([
    'user: q1',
    'model: question()',
    expect.stringMatching(/^tool: .*skipped/),
    'user: q2',
    'model: ok',
    'user: q3',
  ]);
});

test('answers that we did not stream are rebuilt from their parts', async () => {
  const server = await storeless(['a2', 'a3']);
  const card = { type: 'tool-identity', toolCallId: 'r', state: 'output-available', input: {}, output: 1 };
  const messages = [
    { id: 's', role: 'system', parts: [{ type: 'text', text: 'Be brief.' }] },
    userSays('q1'),
    { id: 'a', role: 'assistant', parts: [card, { type: 'step-start' }, { type: 'text', text: 'a1' }] },
  ];
  await chatWith(server, { stateManagement: 'client' }, { id: 'any id', messages }).say('q2', 'q3');
  expect(linesOf(server.prompts[1])).toEqual([
    'system: Be brief.',
    'user: q1',
    'model: identity()',
    'tool: 1',
    'model: a1',
    'user: q2',
    'model: a2',
    'user: q3',
  ]);
});

test('messages grow linearly, though custom state grows with every turn', async () => {
  const server = await storeless((prompt) =>
    prompt.at(-1).role === 'user' ? request('note', { text: 'n'.repeat(300) }) : 'ok',
  );
  const chat = await chatWith(server).say(...Array(20).fill('q'));
  const [early, late] = [5, 39].map((index) => JSON.stringify(chat.messages[index]).length);
  expect(late).toBeLessThan(early * 1.05);
  expect(chat.dataOf('data-custom').at(-1).notes).toHaveLength(20);
});

test('a small custom state outlives the removal of early messages', async () => {
  const server = await storeless([request('note', { text: 'a' }), 'a1', 'a2', 'a3']);
  const chat = await chatWith(server).say('q1', 'q2');
  chat.messages = chat.messages.slice(2);
  await chat.say('q3');
  expect(linesOf(server.prompts[3])).toEqual(['user: q2', 'model: a2', 'user: q3']);
  expect(server.turns.at(-1).init.state.custom).toEqual({ notes: ['a'] });
});

test('if both modes are refused, the first error is reported', async () => {
  const server = await serveBytes('');
  const reasons = ['first', 'second'];
  const fetch = async () => new Response(`error: {"status":"INTERNAL","message":"${reasons.shift()}"}\n\n`);
  expect((await chatWith(server, { fetch }).say('hi')).error.message).toBe('INTERNAL: first');
  expect(reasons).toEqual([]);
});

test('a mode that is set is not second-guessed', async () => {
  const server = await storeless([]);
  const chat = await chatWith(server, { stateManagement: 'server' }).say('hi');
  expect(chat.error.message).toContain('no store');
  expect(server.turns).toHaveLength(1);
});
