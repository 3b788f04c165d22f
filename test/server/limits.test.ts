import { expect, test } from 'vitest';
import { hold, stores } from '../support/agent';
import { chatWith, userSays } from '../support/chat';
import { asking, loadedLines, plainStore, post, postOptions } from '../support/chat-requests';
import { newTab, serveChats } from '../support/chat-server';

const times = (length, make) => Array.from({ length }, (_, index) => make(index));
const withContent = (content) => ({ ...asking(''), data: { message: { role: 'user', content } } });
const withResponses = (respond) => ({ ...asking(''), data: { resume: { respond } } });

test.each([
  ['parts', withContent(times(1001, () => ({ text: 'a' }))), /1000 parts/],
  ['responses', withResponses(times(1001, () => ({ toolResponse: { name: 'a' } }))), /1000 parts/],
  ['values in one part', withContent([{ data: times(250_000, () => 0) }]), /250000 values/],
  ["values in the app's own fields", { ...asking('hi'), mine: times(250_000, () => ({})) }, /250000 values/],
])('a request with too many %s is refused', async (_, body, text) => {
  const server = await serveChats([]);
  expect(await post(server, body)).toMatchObject({ status: 400, text: expect.stringMatching(text) });
});

test('marks of JSON inside a text count for nothing', async () => {
  const server = await serveChats(['Fine.']);
  const text = `\\"${'[{,'.repeat(100_000)}\\`;
  expect((await post(server, asking(text))).status).toBe(200);
  expect(server.prompts[0][0].content[0].text).toBe(text);
});

test.each([
  [100, 10, undefined],
  [101, 1, /100 messages/],
  [7, 143, /1000 parts/],
])('%i messages of %i parts through the transport', async (messages, parts, refusal) => {
  const server = await serveChats(['Fine.']);
  const questions = times(messages, () => ({
    ...userSays(''),
    parts: times(parts, () => ({ type: 'text', text: 'a' })),
  }));
  const chat = chatWith(server, {}, { messages: questions });
  await chat.sendMessage();
  expect(chat.error?.message).toEqual(refusal && expect.stringMatching(refusal));
});

test('eight turns wait for a chat in order, at a few reads each, and a ninth gets 429', async () => {
  const pause = hold();
  let reads = 0;
  const store = plainStore((call) => void (call === 'read' && reads++));
  const server = await serveChats((prompt) => (prompt.length === 1 ? ['Once', pause] : 'Yes.'), { store });
  const tab = newTab(server);
  const turn = tab.say('story');
  await tab.shows('Once');
  const responses = [];
  for (const text of '123456789') {
    responses.push(await fetch(server.url, postOptions(asking(text, tab.id))));
  }
  expect(responses.map(({ status }) => status)).toEqual([...Array(8).fill(200), 429]);
  reads = 0;
  pause.release();
  await Promise.all([turn, ...responses.map((response) => response.text())]);
  expect(reads).toBeLessThan(8 * 4);
  const questions = (await loadedLines(tab)).filter((line) => line.startsWith('user'));
  expect(questions).toEqual(['story', ...'12345678'].map((text) => `user: ${text}`));
});

test('a reader gets a long answer in small pieces, so one that stalls holds little', async () => {
  const answer = '😀é'.repeat(200_000);
  const server = await serveChats([answer]);
  const response = await server.handler(new Request(server.url, postOptions(asking('hi'))));
  const pieces = [];
  for await (const piece of response.body) {
    pieces.push(piece);
  }
  expect(Math.max(...pieces.map(({ length }) => length))).toBeLessThanOrEqual(64 << 10);
  expect(Buffer.concat(pieces).toString().split(answer)).toHaveLength(3);
});

test.each(['x'.repeat(256), 'я'.repeat(200)])('a snapshot id too long for a file is not found', async (snapshotId) => {
  const server = await serveChats([], { store: stores.FileSessionStore() });
  const replies = [
    await post(server, { data: { snapshotId } }, { path: '/getSnapshot' }),
    await post(server, { data: { snapshotId, sessionId: 'chat' } }, { path: '/getSnapshot' }),
    await post(server, { ...asking('hi'), init: { snapshotId } }),
  ];
  expect(replies.map(({ status }) => status)).toEqual([404, 404, 404]);
});
