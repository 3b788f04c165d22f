import { expect, test, vi } from 'vitest';
import { transportTo } from '../support/chat';
import { serveBytes } from '../support/http';

const load = (server, config?) => transportTo(server, config).loadChat(crypto.randomUUID());

test("Go's answer for a session without a snapshot is a new chat", async () => {
  const server = await serveBytes('getSnapshot: no snapshot found for session "x"\n', { status: 404 });
  expect((await load(server)).messages).toEqual([]);
});

test.each(['404 page not found\n', '{"detail":"Not Found"}', '{"status":"not found here"}', '<h1>Not found</h1>'])(
  'a missing route that answers %j is an error',
  async (body) => {
    await expect(load(await serveBytes(body, { status: 404 }))).rejects.toThrow(/HTTP 404.*getSnapshotUrl/);
  },
);

test('an error under HTTP 200 is an error', async () => {
  const server = await serveBytes('{"error":{"status":"PERMISSION_DENIED","message":"not yours"}}');
  await expect(load(server)).rejects.toThrow('PERMISSION_DENIED: not yours');
});

test('a look-up has no init, which Go refuses', async () => {
  const fetch = vi.fn(async () => Response.json({}));
  await load({ url: '/agent' }, { fetch, sessionId: () => 's' });
  expect(JSON.parse(fetch.mock.calls[0][1].body)).toEqual({ data: { sessionId: 's' }, genkitChat: {} });
});

test("Go's pending snapshot, which has no state, shows the turn before it", async () => {
  const messages = [
    { role: 'user', content: [{ text: 'q' }] },
    { role: 'model', content: [{ text: 'a' }] },
  ];
  const fetch = vi
    .fn(async () => Response.json({ result: { snapshotId: 'done', state: { messages, custom: 1 } } }))
    .mockResolvedValueOnce(Response.json({ result: { status: 'pending', parentId: 'done' } }));
  const chat = await load({ url: '/agent' }, { fetch });
  expect(chat.messages[1].metadata.genkit.snapshotId).toBe('done');
  expect(chat.custom).toBe(1);
});

test('a snapshot that is its own parent is asked for once', async () => {
  const fetch = vi.fn(async () => Response.json({ result: { snapshotId: 'a', status: 'pending', parentId: 'a' } }));
  await load({ url: '/agent' }, { fetch });
  expect(fetch).toHaveBeenCalledTimes(2);
});

test('NaN and Infinity are null, except inside a string', async () => {
  const server = await serveBytes(
    '{"result": {"state": {"custom": [NaN, Infinity, -Infinity, "a \\" NaN", "\\\\", NaN]}}}',
  );
  expect((await load(server)).custom).toEqual([null, null, null, 'a " NaN', '\\', null]);
});
