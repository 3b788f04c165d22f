import { expect, test } from 'vitest';
import { hold, request, viaJson } from '../support/agent';
import { textOf, transportTo } from '../support/chat';
import { wiretap } from '../support/chat-requests';
import { newTab, serveChats } from '../support/chat-server';
import { observed } from '../support/database';
import { openHook } from '../support/hook-page';
import { lastLineOf } from '../support/listed-chats';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';

const echo = (prompt) => lastLineOf(prompt).replace('user: q', 'a');
const questions = (count) => Array.from({ length: count }, (_, index) => `q${index + 1}`);

async function allPages(transport, id, limit) {
  const pages = [await transport.loadChat(id, { limit })];
  while (pages[0].olderCursor) {
    pages.unshift(await transport.loadChat(id, { limit, before: pages[0].olderCursor }));
  }
  return pages.map(({ messages }) => messages);
}

test.each([
  ['Postgres', serveWithDatabase],
  ['another store', serveChats],
])('on %s, pages of whole turns add up to the chat, with the same call ids', async (_, serve) => {
  const server = await serve((prompt) => (prompt.at(-1).role === 'user' ? request('identity', {}, 'same') : 'Done.'));
  const chat = await newTab(server, ann.config).say(...questions(5));
  const { messages } = await chat.via.loadChat(chat.id);
  for (const [limit, sizes] of [
    [1, [2, 2, 2, 2, 2]],
    [3, [2, 4, 4]],
    [10, [10]],
  ]) {
    const pages = await allPages(chat.via, chat.id, limit);
    expect(pages.map(({ length }) => length)).toEqual(sizes);
    expect(pages.flat()).toEqual(messages);
  }
  expect(new Set(chat.cards.map(({ toolCallId }) => toolCallId)).size).toBe(5);
});

test("a cursor outlives later turns, and server code gets the browser's page", async () => {
  const server = await serveWithDatabase(echo);
  const chat = await newTab(server, ann.config).say(...questions(3));
  const { olderCursor: before } = await chat.via.loadChat(chat.id, { limit: 2 });
  await chat.say('q4');
  const page = await chat.via.loadChat(chat.id, { limit: 2, before });
  expect(page.messages.map(textOf)).toEqual(['q2', 'a2']);
  const onServer = await server.chats.loadChat(chat.id, { agent: server.agent, ...auth('ann'), limit: 2, before });
  expect(viaJson(onServer.messages)).toEqual(viaJson(page.messages));
});

test.each([{ limit: 0 }, { limit: 1.5 }, { limit: 2, before: 'nonsense' }])('%j is refused', async (page) => {
  const chat = await newTab(await serveWithDatabase(echo), ann.config).say('q1');
  await expect(chat.via.loadChat(chat.id, page)).rejects.toMatchObject({ status: 'INVALID_ARGUMENT' });
});

test('a page reads nothing of a turn that is far back', async () => {
  const server = await serveWithDatabase(echo);
  const chat = await newTab(server, ann.config).say('q-ancient', ...questions(20));
  const { db, sent } = observed(server.connect());
  await transportTo(await server.another(echo, { store: server.openStore(db) }), ann.config).loadChat(chat.id, {
    limit: 2,
  });
  expect(JSON.stringify(sent)).toContain('a20');
  expect(JSON.stringify(sent)).not.toContain('a-ancient');
});

test('the hook edits the first message of a page, switches back, and loads what is older', async () => {
  const server = await serveWithDatabase(echo);
  const { id } = await newTab(server, ann.config).say(...questions(3));
  const page = await openHook(server, { ...ann, id, pageSize: 2 });
  expect([page.lines, page.state.hasOlder]).toEqual([['q3', 'a3'], true]);

  await page.hook.sendMessage({ text: 'q9', messageId: page.messages[0].id });
  await page.endsWith('q9', 'a9');
  expect(server.prompts.at(-1).map(({ content }) => content[0].text)).toEqual(['q1', 'a1', 'q2', 'a2', 'q9']);
  await page.hook.switchVersion(page.messages[1].id, 0);
  await page.endsWith('q3', 'a3');

  await page.hook.loadOlder();
  await page.hook.loadOlder();
  expect([page.lines, page.state.hasOlder]).toEqual([['q1', 'a1', 'q2', 'a2', 'q3', 'a3'], false]);
});

test("a page holds only its own versions, and a switch by a question's id reads only the end of the chat", async () => {
  const server = await serveWithDatabase(echo);
  const chat = await newTab(server, ann.config).say('q-ancient');
  await chat.regenerate();
  const oldAnswerId = chat.lastMessage.id;
  await chat.say(...questions(20));
  await chat.regenerate();
  const { db, sent } = observed(server.connect());
  const wire = wiretap();
  const via = transportTo(await server.another(echo, { store: server.openStore(db) }), {
    ...ann.config,
    fetch: wire.fetch,
  });
  const { messages } = await via.switchVersion(chat.id, chat.messages.at(-2).id, 0, { limit: 2 });
  expect(messages[1].metadata.genkit.version).toEqual({ index: 0, count: 2 });
  expect(JSON.stringify(sent)).not.toContain('a-ancient');
  expect(await wire.heard()).not.toContain(oldAnswerId);
});

test('retry loads the older page that had failed', async () => {
  const server = await serveWithDatabase(echo);
  const { id } = await newTab(server, ann.config).say('q1', 'q2');
  const page = await openHook(server, { ...ann, id, pageSize: 2 });
  page.network.mode = 'offline';
  await page.hook.loadOlder();
  await page.fails();
  page.network.mode = 'online';
  await page.hook.retry();
  await page.endsWith('q1', 'a1', 'q2', 'a2');
});

test("an older page that fails leaves a turn's error and its queue alone", async () => {
  const pause = hold();
  const server = await serveWithDatabase(['a1', 'a2', ['So', pause, new Error('down')]]);
  const { id } = await newTab(server, ann.config).say('q1', 'q2');
  const page = await openHook(server, { ...ann, id, pageSize: 2 });
  void page.send('q3');
  await pause.reached;
  void page.send('q4');
  pause.release();
  await page.fails(/INTERNAL/);
  page.network.mode = 'offline';
  const first = await page.hook.loadOlder();
  page.network.mode = 'online';
  expect([first, await page.hook.loadOlder()]).toEqual([false, true]);
  expect(page.state).toMatchObject({ error: { status: 'INTERNAL' }, queue: [{ message: { text: 'q4' } }] });
});
