import { setTimeout as sleep } from 'node:timers/promises';
import { appRoute } from '@genkit-ai/next';
import { expect, onTestFinished, test, vi } from 'vitest';
import { defineAgent, hold, serveAgent } from '../support/agent';
import { chatWith, expectRestoreToEqualScreen, until } from '../support/chat';
import { emptyDatabase, observed, rowCounts } from '../support/database';
import { serveOnPostgres } from '../support/listed-chats';

async function read({ streamManager }, streamId) {
  const got = { chunks: [] };
  const subscription = await streamManager.subscribe(streamId, {
    onChunk: (chunk) => got.chunks.push(chunk),
    onDone: (output) => Object.assign(got, { output }),
    onError: (error) => Object.assign(got, { error }),
  });
  return Object.assign(got, subscription);
}

test('another instance gets every chunk once and in order, from few rows', async () => {
  const { db, openStore } = await emptyDatabase();
  const chunks = Array.from({ length: 1000 }, (_, index) => ({ index, text: '\0\ud800' }));
  const writer = await openStore().streamManager.open('stream');
  const early = await read(openStore(), 'stream');
  for (const chunk of chunks) {
    await writer.write(chunk);
    if (chunk.index === 500) {
      await until(() => expect(early.chunks).toHaveLength(501));
    }
  }
  await writer.done('end');
  await until(() => expect(early.output).toBe('end'));
  expect(early.chunks).toEqual(chunks);
  expect((await read(openStore(), 'stream')).chunks).toEqual(chunks);
  expect((await rowCounts(db)).stream_batches).toBeLessThan(10);
});

test('a stream that nobody follows gets a row only twice a second, and one that is followed gets each pause', async () => {
  const { db, openStore } = await emptyDatabase();
  const writer = await openStore().streamManager.open('stream');
  const start = performance.now();
  for (let count = 0; count < 10; count++) {
    await writer.write(count);
    await sleep(70);
  }
  expect((await rowCounts(db)).stream_batches).toBeLessThanOrEqual(1 + (performance.now() - start) / 500);

  // With the polls stopped, only a writer that knows of its follower goes on writing.
  vi.useFakeTimers({ toFake: ['setInterval'] });
  onTestFinished(() => vi.useRealTimers());
  const followed = await openStore().streamManager.open('followed');
  const got = await read(openStore(), 'followed');
  for (let count = 1; count <= 3; count++) {
    await followed.write(count);
    await until(() => expect(got.chunks).toHaveLength(count));
  }
});

test('an error keeps its status, and nothing follows it', async () => {
  const store = (await emptyDatabase()).openStore();
  const writer = await store.streamManager.open('stream');
  await writer.write('early');
  await writer.error(Object.assign(new Error('too many'), { status: 'RESOURCE_EXHAUSTED' }));
  await writer.write('late');
  await writer.done('end');
  const got = await read(store, 'stream');
  expect(got.chunks).toEqual(['early']);
  expect(got.error).toMatchObject({ status: 'RESOURCE_EXHAUSTED', message: expect.stringContaining('too many') });
});

test('a reader that has left or that throws does not hold up the others', async () => {
  const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => logged.mockRestore());
  const store = (await emptyDatabase()).openStore();
  const writer = await store.streamManager.open('stream');
  await store.streamManager.subscribe('stream', { onChunk: () => JSON.parse('{'), onDone() {}, onError() {} });
  const [leaving, staying] = [await read(store, 'stream'), await read(store, 'stream')];
  leaving.unsubscribe();
  await writer.write('chunk');
  await writer.done('end');
  await until(() => expect(staying.output).toBe('end'));
  expect(leaving.chunks).toEqual([]);
  expect(logged.mock.calls.flat().filter((each) => each instanceof SyntaxError)).toHaveLength(1);
});

test('an expired stream is not found, and the next sweep removes it and ends its readers', async () => {
  const { db, openStore } = await emptyDatabase();
  const store = openStore();
  await (await store.streamManager.open('old')).write('chunk');
  const got = await read(store, 'old');
  await until(() => expect(got.chunks).toEqual(['chunk']));
  await db.query(`update genkit_chat_streams set expires_at = now() - interval '1 second'`);
  await expect(read(store, 'old')).rejects.toMatchObject({ status: 'NOT_FOUND' });

  await openStore().streamManager.open('new');
  await until(() => expect(got.error).toMatchObject({ status: 'NOT_FOUND' }));
  expect(await rowCounts(db)).toMatchObject({ streams: 1, stream_batches: 0 });
});

test('an ended stream expires sooner than an open one', async () => {
  const { db, openStore } = await emptyDatabase();
  const { streamManager } = openStore();
  await streamManager.open('open');
  await (await streamManager.open('ended')).done('end');
  const { rows } = await db.query(`select id from genkit_chat_streams where expires_at < now() + interval '1 hour'`);
  expect(rows).toEqual([{ id: 'ended' }]);
});

test('a batch that fails is written again', async () => {
  const database = await emptyDatabase();
  const failures = [new Error('connection lost')];
  const { db } = observed(database.db, async (sql) => {
    if (sql.includes('insert into genkit_chat_stream_batches') && failures.length > 0) {
      throw failures.pop();
    }
  });
  const store = database.openStore(db);
  const writer = await store.streamManager.open('stream');
  await writer.write('chunk');
  await writer.done('end');
  expect(failures).toEqual([]);
  expect(await read(store, 'stream')).toMatchObject({ chunks: ['chunk'], output: 'end' });
});

test('close() writes the chunks that wait for their batch', async () => {
  const { db, openStore } = await emptyDatabase();
  const store = openStore();
  await (await store.streamManager.open('stream')).write('chunk');
  await store.close();
  expect((await rowCounts(db)).stream_batches).toBe(1);
});

test('the client that began a turn does not wait for its chunks to be written', async () => {
  const { db, openStore, another } = await serveOnPostgres();
  const writing = hold();
  onTestFinished(() => writing.release());
  const slow = observed(db, (sql) => sql.includes('insert into genkit_chat_stream_batches') && writing());
  const { ann } = await another({ store: openStore(slow.db) });
  expect((await ann.newTab().say('hi')).answer).toBe('answer 1');
  await writing.reached;
});

test("on Genkit's own route, a dropped connection goes on from the stored stream", async () => {
  const store = (await emptyDatabase()).openStore();
  const pause = hold();
  const server = await serveAgent([['one ', pause, 'two'], 'three'], { store, durable: store.streamManager });
  const chat = chatWith(server, { reconnect: { initialDelayMs: 1 } });
  const turn = chat.say('count');
  await chat.shows('one ');
  server.drop();
  await until(() => expect(server.turns).toHaveLength(2));
  pause.release();
  await turn;
  await chat.say('more');
  expect(chat.lines).toEqual(['user: count', 'assistant: one two', 'user: more', 'assistant: three']);
  await expectRestoreToEqualScreen(server, chat);
});

test("Genkit's own route for Next.js answers 204 for a stream that is gone", async () => {
  const store = (await emptyDatabase()).openStore();
  const route = appRoute(defineAgent([], { store }).agent, { streamManager: store.streamManager });
  const headers = { accept: 'text/event-stream', 'x-genkit-stream-id': 'gone' };
  const response = await route(new Request('http://127.0.0.1/agent', { method: 'POST', headers, body: '{"data":{}}' }));
  expect(response.status).toBe(204);
});
