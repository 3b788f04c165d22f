import { describe, expect, test } from 'vitest';
import { hold, linesOf, request, viaJson } from '../support/agent';
import { transportTo, until } from '../support/chat';
import { asking, post } from '../support/chat-requests';
import { as, newTab, openTab, serveChats, untilStopped } from '../support/chat-server';
import { HookPage, openHook } from '../support/hook-page';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';

async function bytesOfCatchUp({ network, hook }) {
  network.bytes = 0;
  await hook.resumeStream();
  return network.bytes;
}

describe('a catch-up', () => {
  const long = 'word '.repeat(10_000);

  test("downloads only what is new, and not the page's own turn", async () => {
    const server = await serveChats([long, 'a2', 'a3']);
    const page = await openHook(server);
    await page.send('q1');
    // The chat's entry comes with each load.
    expect(await bytesOfCatchUp(page)).toBeLessThan(600);
    const other = await (await openTab(server, page)).say('q2');
    expect(await bytesOfCatchUp(page)).toBeLessThan(2000);
    await other.regenerate();
    expect(await bytesOfCatchUp(page)).toBeLessThan(2000);
    expect(page.lines).toEqual(['q1', long, 'q2', 'a3']);
  });

  test('goes on from what the server rendered', async () => {
    const server = await serveChats([long]);
    const { id } = await newTab(server).say('q1');
    const page = new HookPage(server, { id, ...viaJson(await server.chats.loadChat(id, { agent: server.agent })) });
    expect(await bytesOfCatchUp(page)).toBeLessThan(300);
  });

  test('makes an answer whole that was cut off, with no event to prompt it', async () => {
    const pause = hold();
    const page = await openHook(await serveChats([['One', pause, ' two']]));
    void page.send('q1');
    await page.shows('q1', 'One');
    page.network.mode = 'offline';
    await page.fails();
    pause.release();
    page.network.mode = 'online';
    await page.endsWith('q1', 'One two');
  });

  test('that never answers is made again', async () => {
    const server = await serveChats(['a1'], { heartbeatMs: 200 });
    const page = await openHook(server);
    await (await openTab(server, page)).say('q1');
    page.network.mode = 'silent';
    void page.hook.resumeStream();
    await until(() => expect(page.network.open.size).toBe(1));
    page.network.mode = 'online';
    await page.endsWith('q1', 'a1');
  });

  test("finds a new chat with no failed request, where Genkit's own client gets its 404", async () => {
    const server = await serveChats([]);
    const page = await openHook(server);
    expect(page.network.statuses).toEqual([200]);
    expect((await post(server, { data: asking('').init }, { path: '/getSnapshot' })).status).toBe(404);
  });
});

test('a load in mid-answer has the draft as a field of its own, whose calls are running', async () => {
  const running = hold();
  const server = await serveChats([['Wait.', request('identity', {})], 'Done.'], { agent: { beforeTool: running } });
  const tab = newTab(server);
  void tab.say('q1');
  await running.reached;
  const loaded = await server.chats.loadChat(tab.id, { agent: server.agent });
  expect(loaded.messages).toHaveLength(1);
  expect(loaded.draft.parts).toMatchObject([{}, { text: 'Wait.' }, { state: 'input-available' }]);
  const page = new HookPage(server, { id: tab.id, ...viaJson(loaded) });
  expect([page.lines, page.state.status]).toEqual([['q1', 'Wait.'], 'submitted']);
  running.release();
  await page.endsWith('q1', 'Wait.Done.');
});

test.each([
  ['a regenerate', (page) => page.hook.regenerate()],
  ['an edit', (page) => page.hook.sendMessage({ text: 'other', messageId: page.messages[0].id })],
])('%s from a page that has not seen a payment only catches up, and tells onError', async (_, redo) => {
  const server = await serveChats([request('pay', { sum: 5 }), 'Paid.']);
  const page = await (await openHook(server)).say('q1');
  const phone = await openTab(server, page);
  await phone.decide(phone.cards[0], { approved: true });
  await redo(page);
  await page.endsWith('q1', 'Paid.');
  expect([page.errors.map(({ status }) => status), server.prompts.length]).toEqual([['ABORTED'], 2]);
});

test('taking a stored question off the end and sending in the same task is an edit', async () => {
  const server = await serveChats(['a1', 'a2', 'a3']);
  const page = await (await openHook(server)).say('q1', 'secret');
  page.hook.setMessages((messages) => messages.slice(0, 2));
  await page.say('edited');
  expect(linesOf(server.prompts[2])).toEqual(['user: q1', 'model: a1', 'user: edited']);
});

describe('a deleted chat', () => {
  test('drops its queue, keeps its screen, and does not look stopped', async () => {
    const server = await serveWithDatabase([['One', untilStopped()], 'unwanted']);
    const page = await openHook(server, ann);
    void page.send('q1');
    await page.shows('q1', 'One');
    void page.send('q2');
    await server.chats.deleteChat(page.id, auth('ann'));
    await page.fails(/^NOT_FOUND/);
    expect([page.lines, page.state.queue, page.messages[1].metadata.genkit.stopped]).toEqual([
      ['q1', 'One'],
      [],
      undefined,
    ]);
    await page.say('q3');
    expect([(await page.transport.listChats()).chats, server.prompts.length]).toEqual([[], 1]);
  });

  test('is not brought back by the outbox of a page that was closed', async () => {
    const server = await serveWithDatabase([['One', untilStopped()], 'unwanted']);
    const page = await openHook(server, ann);
    void page.send('q1');
    await page.shows('q1', 'One');
    void page.send('q2');
    page.leave();
    await server.chats.deleteChat(page.id, auth('ann'));
    await page.reload();
    await page.fails(/^NOT_FOUND/);
    expect(server.prompts).toHaveLength(1);
  });

  test('takes no message, though the page has never seen it stored', async () => {
    const server = await serveWithDatabase(['a1', 'a2']);
    const page = await openHook(server, ann);
    page.network.mode = 'lossy';
    await page.send('q1');
    await until(async () => expect((await transportTo(server, ann.config).loadChat(page.id)).messages).toHaveLength(2));
    await server.chats.deleteChat(page.id, auth('ann'));
    page.network.mode = 'online';
    await page.send('q2');
    await until(() => expect(page.state.error).toMatchObject({ reason: 'deleted' }));
    expect([page.lines, server.prompts.length]).toEqual([['q1', 'q2'], 1]);
  });
});

test('a live page follows the turns of another instance over one request, and runs no client tool', async () => {
  const pause = hold();
  const server = await serveWithDatabase([]);
  const other = await server.another([['One', pause, request('question', {})]]);
  const calls = [];
  const page = await openHook(server, { ...ann, live: true, onToolCall: (call) => calls.push(call) });
  const turn = (await openTab(other, page, as('ann'))).say('q1');
  await page.shows('q1', 'One');
  pause.release();
  await turn;
  await until(() => expect([page.cards.length, page.state.status, page.network.open.size]).toEqual([1, 'ready', 1]));
  await other.chats.deleteChat(page.id, auth('ann'));
  await page.fails(/^NOT_FOUND/);
  expect(calls).toEqual([]);
});
