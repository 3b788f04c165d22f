import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { chatWith, outline, reload, transportTo } from '../support/chat';

const server = { url: '/agent' };

/** Options whose `fetch` gives what Genkit's Python server answered, in order. */
function recorded(name) {
  const exchanges = JSON.parse(readFileSync(new URL(`../fixtures/python/${name}.json`, import.meta.url), 'utf8'));
  async function fetch(url) {
    const { path, status, contentType, body } = exchanges.shift();
    expect(url).toBe(path);
    return new Response(body, { status, headers: contentType ? { 'content-type': contentType } : {} });
  }
  return { fetch, needsApproval: ['transfer'] };
}

async function expectScreenAndReload(chat, config, expected) {
  expect(chat.messages.map(outline)).toEqual(expected);
  expect((await reload(server, chat, config)).messages.map(outline)).toEqual(expected);
}

test('a new chat is empty', async () => {
  expect((await transportTo(server, recorded('new-chat')).loadChat(crypto.randomUUID())).messages).toEqual([]);
});

test('a turn with a tool', async () => {
  const config = recorded('tool');
  await expectScreenAndReload(await chatWith(server, config).say('Weather?'), config, [
    ['text Weather?'],
    ['text Looking. ', 'weather {"city":"Brno"} → {"celsius":20}', 'text It is 20 °C.'],
  ]);
});

test('a denial beside a tool that returned None', async () => {
  const config = recorded('denial');
  const chat = await chatWith(server, config).say('Pay');
  await chat.decide(chat.cards[1], { approved: false, reason: 'Too much' });
  await expectScreenAndReload(chat, config, [
    ['text Pay'],
    ['nothing {} → null', 'transfer {"sum":5} → output-denied', 'text Not sent.'],
  ]);
});

test('a message typed past a call, beside a tool that returned None', async () => {
  const config = recorded('typed-past');
  await expectScreenAndReload(await chatWith(server, config).say('Pay', 'Never mind'), config, [
    ['text Pay'],
    ['nothing {} → null', 'transfer {"sum":5} → approval-requested'],
    ['text Never mind'],
    ['text Fine.'],
  ]);
});

test('a restart that was refused for its 100.0 does not say that it may have run', async () => {
  const chat = await chatWith(server, recorded('refused-restart')).say('Pay');
  await chat.decide(chat.cards[0], { approved: true });
  expect(chat.error.message).toMatch(/^INVALID_ARGUMENT: resume.restart/);
  expect(chat.cards[0].state).toBe('approval-responded');
});

test('a patch without its value, and one with NaN, give null', async () => {
  const chat = await chatWith(server, recorded('custom-state')).say('Note');
  expect(chat.dataOf('data-custom').map(({ mean }) => mean)).toEqual([1, null, 2, null]);
});

test('a failed turn keeps its text, and a reload its question', async () => {
  const config = recorded('failure');
  const chat = await chatWith(server, config).say('Hi', 'More');
  expect(chat.error.message).toBe('UNAVAILABLE: The model is down.');
  expect(chat.answer).toBe('So far');
  expect((await reload(server, chat, config)).lines).toEqual(['user: Hi', 'assistant: Hello.', 'user: More']);
});
