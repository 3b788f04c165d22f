import { describe, expect, test } from 'vitest';
import { defineAgent, genkitBeta, hold, linesOf, request, serveAgent, stores } from '../support/agent';
import { chatWith } from '../support/chat';
import { asking, plainStore, post, postOptions, storeKinds } from '../support/chat-requests';
import { as, byHeader, newTab, openTab, serveChats } from '../support/chat-server';

const PATHS = ['', '/getSnapshot', '/stop', '/listChats', '/renameChat', '/deleteChat', '/switchVersion'];

/** Ann's chat, with one turn that has ended and one that runs. */
async function annsChat(store) {
  const pause = hold();
  const server = await serveChats(['Private.', ['More', pause, ' of it.']], { store, authenticate: byHeader });
  const sessionId = crypto.randomUUID();
  const first = await post(server, asking('first', sessionId), as('ann'));
  const { snapshotId } = await store.getSnapshot({ sessionId });
  const running = await fetch(server.url, postOptions(asking('second', sessionId), as('ann').headers));
  const streamIds = [first, running].map(({ headers }) => headers.get('x-genkit-stream-id'));
  const attempts = [
    { body: asking('mine now', sessionId) },
    { body: { ...asking('mine now'), init: { snapshotId } } },
    { body: { data: {}, init: { sessionId } } },
    { path: '/getSnapshot', body: { data: { sessionId } } },
    { path: '/getSnapshot', body: { data: { snapshotId } } },
    { path: '/stop', body: { data: { sessionId } } },
    { path: '/stop', body: { data: { sessionId, requestId: streamIds[1].split('~')[1] } } },
    ...streamIds.map((id) => ({ body: { data: {} }, headers: { 'x-genkit-stream-id': id } })),
  ];
  function finish() {
    pause.release();
    return running.text();
  }
  return { server, sessionId, snapshotId, attempts, finish };
}

test.each(PATHS)('a visitor who is not signed in gets 401 on "%s", before the body is looked at', async (path) => {
  const reply = await post(await serveChats([], { authenticate: async () => null }), 'junk', { path });
  expect(reply.status).toBe(401);
  expect(JSON.parse(reply.text).status).toBe('UNAUTHENTICATED');
});

test.each(storeKinds)('on a store %s, another user gets 403 however they name the chat', async (_, newStore) => {
  const { server, attempts, finish } = await annsChat(newStore());
  for (const { body, path, headers } of attempts) {
    const reply = await post(server, body, { path, headers: { ...headers, user: 'bob' } });
    expect(reply.status, JSON.stringify({ path, body })).toBe(403);
  }
  expect(await finish()).toContain(' of it.');
});

test("another agent's route neither reads nor continues the chat", async () => {
  const { server, attempts, finish } = await annsChat(stores.InMemorySessionStore());
  const { chats } = server;
  const handler = chats.handler(defineAgent([], { name: 'other', store: chats.store, use: chats.middleware() }).agent);
  for (const { body, path = '', headers } of attempts) {
    const reply = await handler(new Request(server.url + path, postOptions(body, { ...headers, user: 'ann' })));
    expect(reply.status, JSON.stringify({ path, body })).toBe(403);
  }
  expect(await finish()).toContain(' of it.');
});

test("a snapshot id does not bring another user's chat into one's own", async () => {
  const server = await serveChats([request('note', { text: 'private' }), 'Noted.', 'One.', 'Two.'], {
    authenticate: byHeader,
  });
  const ann = await newTab(server, as('ann')).say('note it');
  const { snapshotId } = await server.store.getSnapshot({ sessionId: ann.id });
  const body = asking('hi');
  const { sessionId } = body.init;
  await post(server, { ...body, init: { sessionId, snapshotId } }, as('bob'));
  expect(linesOf(server.prompts.at(-1))).toEqual(['user: hi']);
  const lookup = await post(server, { data: { sessionId, snapshotId } }, { path: '/getSnapshot', ...as('bob') });
  expect(lookup.status).toBe(404);
});

test('nothing that a client sends sets the owner or context.auth', async () => {
  const contexts = [];
  const beforeTool = (_name, _input, { context }) => contexts.push(context);
  const authenticate = (incoming) => ({ ...byHeader(incoming), plan: 'free' });
  const server = await serveChats([request('identity', {}), 'Done.'], { authenticate, agent: { beforeTool } });
  const tab = newTab(server, as('ann'));
  const claims = { owner: 'bob', auth: { userId: 'bob' }, model: 'large' };
  await tab.sendMessage({ text: 'hi', metadata: { ...claims, genkitChat: { v: 1, owner: 'bob' } } }, { body: claims });
  expect(contexts[0].auth).toEqual({ userId: 'ann', plan: 'free' });
  expect(contexts[0].body).toEqual(claims);
  await expect(openTab(server, tab, as('bob'))).rejects.toMatchObject({ status: 'PERMISSION_DENIED' });
});

test("the store gets the request's context with every call", async () => {
  const users = new Set();
  const store = plainStore((_call, context) => users.add(context?.auth?.userId));
  const server = await serveChats([request('identity', {}), 'Done.', 'Again.'], { store, authenticate: byHeader });
  const tab = await newTab(server, as('ann')).say('hi');
  await tab.regenerate();
  await tab.via.loadChat(tab.id);
  expect([...users]).toEqual(['ann']);
});

test("a chat from Genkit's own route is open to those whom access lets in, until its next turn", async () => {
  const store = stores.InMemorySessionStore();
  const old = await chatWith(await serveAgent(['Old.'], { store })).say('hi');
  const { snapshotId } = await store.getSnapshot({ sessionId: old.id });
  const server = await serveChats(['New.'], {
    store,
    authenticate: byHeader,
    access: ({ chat }) => (chat.owner ? null : 'write'),
  });
  expect((await openTab(server, old, as('bob'))).lines).toEqual(old.lines);
  await (await openTab(server, old, as('ann'))).say('mine');
  expect((await post(server, { data: { snapshotId } }, { path: '/getSnapshot', ...as('bob') })).status).toBe(403);
});

test("a chat keeps its owner through a turn on Genkit's own route", async () => {
  const server = await serveChats(['One.'], { authenticate: byHeader });
  const tab = await newTab(server, as('ann')).say('hi');
  await post(await serveAgent(['Two.'], { store: server.store }), asking('more', tab.id));
  expect((await openTab(server, tab, as('ann'))).answer).toBe('Two.');
  await expect(openTab(server, tab, as('bob'))).rejects.toMatchObject({ status: 'PERMISSION_DENIED' });
});

test.each([{ v: 2 }, { turn: 'damaged' }])('a chat keeps its owner when its record has %j', async (fields) => {
  const server = await serveChats(['One.'], { authenticate: byHeader });
  const tab = await newTab(server, as('ann')).say('hi');
  const snapshot = await server.store.getSnapshot({ sessionId: tab.id });
  Object.assign(snapshot.state.genkitChat, fields);
  await server.store.saveSnapshot(snapshot.snapshotId, () => snapshot);
  await expect(openTab(server, tab, as('bob'))).rejects.toMatchObject({ status: 'PERMISSION_DENIED' });
});

test('of two users who begin the same chat at once, one gets 403', async () => {
  const server = await serveChats(() => 'Yours.', { authenticate: byHeader });
  const body = asking('hi');
  const replies = await Promise.all(['ann', 'bob'].map((user) => post(server, body, as(user))));
  expect(replies.map(({ status }) => status).sort()).toEqual([200, 403]);
});

describe('authenticate', () => {
  test.each([{}, { userId: '' }, { userId: 7 }, true])('that gives %j lets nobody in', async (auth) => {
    const reply = await post(await serveChats([], { authenticate: () => auth }), asking('hi'));
    expect(reply.status).toBe(500);
    expect(reply.text).toContain('userId');
  });

  test('may refuse in its own words', async () => {
    const authenticate = () =>
      Promise.reject(new genkitBeta.UserFacingError('PERMISSION_DENIED', 'Your trial is over.'));
    const tab = await newTab(await serveChats([], { authenticate })).say('hi');
    expect(tab.error.message).toBe('PERMISSION_DENIED: Your trial is over.');
  });
});

test('loadChat on the server gives what the transport gives, to the owner only', async () => {
  const server = await serveChats([request('note', { text: 'a' }), request('pay', { sum: 5 })], {
    authenticate: byHeader,
  });
  const tab = await newTab(server, as('ann')).say('pay');
  const load = (auth, id = tab.id) => server.chats.loadChat(id, { agent: server.agent, auth, needsApproval: ['pay'] });
  expect(await load({ userId: 'ann' })).toEqual(await tab.via.loadChat(tab.id));
  expect((await load({ userId: 'bob' }, 'new-chat')).messages).toEqual([]);
  await expect(load({ userId: 'bob' })).rejects.toMatchObject({ status: 'PERMISSION_DENIED' });
  await expect(load(null)).rejects.toMatchObject({ status: 'UNAUTHENTICATED' });
});
