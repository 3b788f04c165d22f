import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hold, linesOf, request, stores } from '../support/agent';
import { transportTo, until } from '../support/chat';
import { failure, post } from '../support/chat-requests';
import { as, newTab } from '../support/chat-server';
import { observed, rowCounts } from '../support/database';
import { ann, serveWithDatabase } from '../support/postgres-server';
import { importFromDocs } from '../support/snippets';

const fileOf = (text, mediaType = 'image/png', filename = 'a.png') => ({
  ...{ type: 'file', mediaType, filename },
  url: `data:${mediaType};base64,${btoa(text)}`,
});
const mediaIn = (prompt) => prompt.flatMap(({ content }) => content.flatMap(({ media }) => media?.url ?? []));
const storedUrls = async (chat) =>
  (await chat.via.loadChat(chat.id)).messages.flatMap(({ parts }) => parts.flatMap(({ url }) => url ?? []));

async function chatWithFile(file, script = () => 'Seen.', options?) {
  const server = await serveWithDatabase(script, { hasFiles: true, ...options });
  const chat = newTab(server, ann.config);
  await chat.sendMessage({ text: 'look', files: [file] });
  return { server, chat, url: (await storedUrls(chat))[0] };
}

test('a file is stored once, served under the route, and given to the model each turn', async () => {
  const file = fileOf('\0pixels');
  const { server, chat, url } = await chatWithFile(file);
  await chat.sendMessage({ text: 'again', files: [file] });
  expect(await storedUrls(chat)).toEqual([url, url]);
  expect(url.startsWith(`${server.url}/files/`)).toBe(true);
  expect(await (await fetch(url, as('ann'))).text()).toBe('\0pixels');
  expect(server.prompts.map(mediaIn)).toEqual([[file.url], [file.url, file.url]]);
  expect(JSON.stringify(await server.store.getSnapshot({ sessionId: chat.id }))).not.toContain(btoa('\0pixels'));
  expect(await rowCounts(server.db)).toMatchObject({ files: 1 });

  await chat.via.deleteChat(chat.id);
  expect(await rowCounts(server.db)).toMatchObject({ files: 0 });
  expect((await fetch(url, as('ann'))).status).toBe(404);
});

test("a model's file is a reference on the live screen too", async () => {
  const { url } = fileOf('drawn');
  const server = await serveWithDatabase([{ media: { url, contentType: 'image/png' } }], { hasFiles: true });
  const chat = await newTab(server, ann.config).say('draw');
  const shown = chat.lastMessage.parts.find(({ type }) => type === 'file').url;
  expect(await storedUrls(chat)).toEqual([shown]);
  expect(await (await fetch(shown, as('ann'))).text()).toBe('drawn');
});

test('a turn reads a file once, however many tools it calls', async () => {
  const { server, chat } = await chatWithFile(fileOf('\0pixels'));
  let reads = 0;
  const files = { ...server.store.files, get: (...args) => ++reads && server.store.files.get(...args) };
  const other = await server.another([request('identity', {}), request('identity', {}), 'Done.'], { files });
  await newTab(other, ann.config, { id: chat.id, messages: chat.messages }).say('work');
  expect([other.prompts.flatMap(mediaIn).length, reads]).toEqual([3, 1]);
});

test.each([
  ['image/png', 'inline'],
  ['application/pdf', 'inline'],
  ['text/html', 'attachment'],
  ['image/svg+xml', 'attachment'],
])('%s is sent %s, in a sandbox, and its name stays text', async (type, disposition) => {
  const { url } = await chatWithFile(fileOf('<script></script>', type, 'é"\r\nx: y'));
  const { headers } = await fetch(url, as('ann'));
  expect(Object.fromEntries(headers)).toMatchObject({
    'content-type': type,
    'content-disposition': `${disposition}; filename="?\\"  x: y"; filename*=UTF-8''%C3%A9%22%20%20x%3A%20y`,
    'content-security-policy': expect.stringMatching(/^sandbox;/),
    'x-content-type-options': 'nosniff',
  });
});

test('a part of a file can be fetched, and an unchanged one is not sent again', async () => {
  const { url } = await chatWithFile(fileOf('0123456789', 'video/mp4'));
  const part = await fetch(url, { headers: { user: 'ann', range: 'bytes=2-4' } });
  expect([part.status, part.headers.get('content-range'), await part.text()]).toEqual([206, 'bytes 2-4/10', '234']);
  const again = await fetch(url, { headers: { user: 'ann', 'if-none-match': part.headers.get('etag') } });
  expect(again.status).toBe(304);
});

test("another chat's file, and any other URL, is refused before the model sees it", async () => {
  const { server, url } = await chatWithFile(fileOf('secret'));
  for (const sent of [url, 'https://example.com/a.png']) {
    const chat = newTab(server, as('bob'));
    await chat.sendMessage({ text: 'look', files: [{ ...fileOf(''), url: sent }] });
    expect(chat.error.message).toMatch(/^INVALID_ARGUMENT/);
  }
  expect(server.prompts).toHaveLength(1);
});

test('a stored reference has the documented form', async () => {
  const { server, chat } = await chatWithFile(fileOf('\0pixels'));
  const { state } = await server.store.getSnapshot({ sessionId: chat.id });
  expect(mediaIn(state.messages)).toEqual([expect.stringMatching(/^genkit-file:[\da-f]{144}\.[\w-]{43}$/)]);
});

test('without a file store a URL is refused too, also from server code', async () => {
  const server = await serveWithDatabase([]);
  const files = [{ ...fileOf(''), url: 'https://example.com/a.png' }];
  const chat = newTab(server, ann.config);
  await chat.sendMessage({ text: 'look', files });
  const sending = server.chats.send(chat.id, { files }, { agent: server.agent, auth: { userId: 'ann' } });
  await expect(sending).rejects.toThrow('allowFileUrl');
  expect([chat.error.message, server.prompts]).toEqual([expect.stringContaining('allowFileUrl'), []]);
});

test("the manual's allowFileUrl admits a user's own uploads alone", async () => {
  const { allowFileUrl } = await importFromDocs('docs/files.md', "export * from '@/lib/uploads'");
  const server = await serveWithDatabase(() => 'Seen.', { hasFiles: true, allowFileUrl });
  for (const path of ['ann/a.png', 'bob/a.png', 'ann/../bob/a.png']) {
    const files = [{ ...fileOf(''), url: `https://uploads.example.com/${path}` }];
    await newTab(server, ann.config).sendMessage({ text: 'look', files });
  }
  expect(server.prompts.flatMap(mediaIn)).toEqual(['https://uploads.example.com/ann/a.png']);
});

test('a refused turn leaves no file', async () => {
  const onTurnStart = () => Promise.reject(failure('PERMISSION_DENIED'));
  const { server, chat } = await chatWithFile(fileOf('\0pixels'), undefined, { onTurnStart });
  expect(chat.error.message).toMatch(/^PERMISSION_DENIED/);
  expect(await rowCounts(server.db)).toMatchObject({ files: 0, chats: 0 });
});

test('a missing file is a note to the model and a 404', async () => {
  const { server, chat, url } = await chatWithFile(fileOf('\0pixels'));
  await server.store.files.deleteAll(chat.id);
  expect((await chat.say('and now?')).error).toBeUndefined();
  expect(mediaIn(server.prompts[1])).toEqual([]);
  expect(linesOf(server.prompts[1])[0]).toMatch(/file.*look/);
  expect((await fetch(url, as('ann'))).status).toBe(404);
});

test('a file from before the option was set keeps working', async () => {
  const file = fileOf('\0pixels');
  const { server, chat } = await chatWithFile(file, undefined, { hasFiles: false });
  const upgraded = await server.another(undefined, { hasFiles: true });
  const tab = await newTab(upgraded, ann.config, { id: chat.id, messages: chat.messages }).say('more');
  expect([await storedUrls(tab), upgraded.prompts.flatMap(mediaIn)]).toEqual([[file.url], [file.url]]);
});

test('a turn whose chat is deleted while it is being admitted leaves no file', async () => {
  const kept = new Set();
  const files = {
    put: async (_, fileId) => void kept.add(fileId),
    get: async () => {},
    deleteAll: async () => kept.clear(),
  };
  const pause = hold();
  const onTurnStart = ({ messages }) => (messages[0].parts.length > 1 ? pause() : undefined);
  const chat = await newTab(await serveWithDatabase(['a1'], { files, onTurnStart }), ann.config).say('q1');
  const turn = chat.sendMessage({ text: 'look', files: [fileOf('\0pixels')] });
  await pause.reached;
  await chat.via.deleteChat(chat.id);
  pause.release();
  await turn;
  expect([chat.error.message, kept.size]).toEqual([expect.stringMatching(/deleted/), 0]);
});

test("a browser's recording, whose type has a comma, is stored whole", async () => {
  const { url } = await chatWithFile(fileOf('frames', 'video/webm;codecs=vp8,opus'));
  expect(await (await fetch(url, as('ann'))).text()).toBe('frames');
});

test("a file in a client's answer to a call is refused, and not dropped", async () => {
  const server = await serveWithDatabase([request('question', {}, 'r')], { hasFiles: true });
  const { id: sessionId } = await newTab(server, ann.config).say('ask me');
  const toolResponse = { name: 'question', ref: 'r', output: 1, content: [{ media: { url: fileOf('\0pixels').url } }] };
  const body = { data: { resume: { respond: [{ toolResponse }] } }, init: { sessionId } };
  expect(await post(server, body, as('ann'))).toMatchObject({ status: 400, text: expect.stringMatching(/no content/) });
});

test('two files with the same bytes download under their own names', async () => {
  const { chat } = await chatWithFile(fileOf('\0same', 'image/png', 'draft.png'));
  await chat.sendMessage({ files: [fileOf('\0same', 'image/png', 'final.png')] });
  const responses = await Promise.all((await storedUrls(chat)).map((url) => fetch(url, as('ann'))));
  expect(responses.map(({ headers }) => /\w+\.png/.exec(headers.get('content-disposition'))[0])).toEqual([
    'draft.png',
    'final.png',
  ]);
});

test.each([
  ['bytes=50000-50002', 206, 'abc'],
  ['bytes=-2', 206, 'yz'],
  ['bytes=100005-', 416, ''],
])('the range %s reads only its bytes', async (range, status, text) => {
  const filler = '\0'.repeat(50_000);
  const { server, url } = await chatWithFile(fileOf(`${filler}abc${filler}yz`, 'video/mp4'));
  const { db, sent } = observed(server.db);
  const other = await server.another([], { store: server.openStore(db) });
  const response = await fetch(url.replace(server.url, other.url), { headers: { user: 'ann', range } });
  expect([response.status, await response.text()]).toEqual([status, text]);
  expect(JSON.stringify(sent.map(({ rows }) => rows)).length).toBeLessThan(5000);
});

test("a range goes through an app's wrapper of the store's files", async () => {
  const server = await serveWithDatabase([]);
  const { files } = server.store;
  const reversed = (file) => ({ ...file, bytes: file.bytes.toReversed() });
  const put = (chatId, id, file) => files.put(chatId, id, reversed(file));
  const wrapping = await server.another(['Seen.'], {
    files: { ...files, put, get: (...ids) => files.get(...ids).then(reversed) },
  });
  const chat = newTab(wrapping, ann.config);
  await chat.sendMessage({ files: [fileOf('0123', 'video/mp4')] });
  expect(
    await (await fetch((await storedUrls(chat))[0], { headers: { user: 'ann', range: 'bytes=0-1' } })).text(),
  ).toBe('01');
});

test.each([
  ['audio/wav', true],
  ['video/webm', true],
  ['application/pdf', false],
  ['text/html', false],
])('%s keeps its origin in a tab of its own: %s', async (mediaType, keepsOrigin) => {
  const { url } = await chatWithFile(fileOf('data', mediaType));
  const policy = (await fetch(url, as('ann'))).headers.get('content-security-policy');
  expect(policy.split(';')[0]).toBe(keepsOrigin ? 'sandbox allow-same-origin' : 'sandbox');
});

test('the files of a first turn that was never stored expire, and those of any stored chat do not', async () => {
  const { server } = await chatWithFile(fileOf('own'));
  const elsewhere = await server.another(['Seen.'], {
    store: stores.InMemorySessionStore(),
    files: server.store.files,
  });
  await newTab(elsewhere, ann.config).sendMessage({ files: [fileOf('elsewhere')] });
  const failsToStore = (sql) => sql.includes('insert into genkit_chat_snapshots') && Promise.reject(new Error('down'));
  const failing = await server.another([], {
    store: server.openStore(observed(server.db, failsToStore).db),
    heartbeatMs: 50,
  });
  await newTab(failing, { ...ann.config, reconnect: false }).sendMessage({ files: [fileOf('lost')] });
  expect(await rowCounts(server.db)).toMatchObject({ files: 3 });

  await server.db.query("update genkit_chat_chats set expires_at = expires_at - interval '1 day'");
  await newTab(await server.another(), ann.config).say('sweeps');
  const contents = () => server.db.query("select encode(bytes, 'escape') as text from genkit_chat_files order by 1");
  await until(async () => expect((await contents()).rows).toEqual([{ text: 'elsewhere' }, { text: 'own' }]));
});

describe('fetchFile', () => {
  test.each([
    ['image/png', 'image/png'],
    ['image/svg+xml', 'application/octet-stream'],
    ['text/html', 'application/octet-stream'],
  ])("gives %s as %s, with the transport's headers", async (mediaType, type) => {
    const file = fileOf('<svg/>', mediaType);
    const { server, chat, url } = await chatWithFile(file);
    for (const part of [{ url }, file]) {
      const blob = await chat.via.fetchFile(part);
      expect([blob.type, await blob.text()]).toEqual([type, '<svg/>']);
    }
    await expect(transportTo(server, as('bob')).fetchFile({ url })).rejects.toMatchObject({
      status: 'PERMISSION_DENIED',
    });
  });

  test('signs in nowhere but at its own route', async () => {
    const { server, url } = await chatWithFile(fileOf('secret'));
    const sent = [];
    const spy =
      (name) =>
      async (_, { headers, credentials }) =>
        sent.push([name, headers, credentials]) && new Response('');
    const transport = transportTo(server, { ...as('ann'), credentials: 'include', fetch: spy("the app's") });
    vi.stubGlobal('fetch', spy('plain'));
    onTestFinished(() => void vi.unstubAllGlobals());
    const name = url.split('/').at(-1);
    const others = [
      `https://example.com/agent/files/${name}`,
      `${server.url}-admin/files/${name}`,
      `${server.url}/../admin/files/${name}`,
    ];
    for (const each of [url, ...others]) {
      await transport.fetchFile({ url: each });
    }
    expect(sent).toEqual([["the app's", { user: 'ann' }, 'include'], ...Array(3).fill(['plain', {}, 'omit'])]);
  });
});
