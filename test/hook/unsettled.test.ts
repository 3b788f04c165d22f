// What the user does while an earlier request or load is still unsettled.
import { expect, test } from 'vitest';
import { hold, linesOf, request } from '../support/agent';
import { MemoryStorage, transportTo, until } from '../support/chat';
import { openTab, serveChats, untilStopped } from '../support/chat-server';
import { HookPage, openHook } from '../support/hook-page';

async function failOffline(page, act) {
  page.network.mode = 'offline';
  void act();
  await page.fails();
  page.network.mode = 'online';
}

async function inMidAnswer(more = [], options?) {
  const point = untilStopped();
  const server = await serveChats([['One', point], ...more], options);
  const page = await openHook(server);
  void page.send('q1');
  await page.shows('q1', 'One');
  return { server, page, isStopped: () => until(() => expect(point.isStopped).toBe(true)) };
}

test.each(['is on its way', 'was cut off by a reload'])(
  '"never mind" skips a call whose approval %s, and never arrives',
  async (when) => {
    const server = await serveChats([request('pay', { sum: 5 }), 'All right.'], { heartbeatMs: 200 });
    const page = await (await openHook(server)).say('q1');
    page.network.mode = 'silent';
    void page.approve();
    await until(() => expect(page.network.open.size).toBe(1));
    page.network.mode = 'online';
    if (when !== 'is on its way') {
      await page.reload();
    }
    void page.send('never mind');
    await page.endsWith('q1', '', 'never mind', 'All right.');
    expect(server.ran()).toEqual([]);
  },
);

test.each([
  ['loads its messages', () => ({})],
  ['is given its messages', (server, { id }) => transportTo(server, { storage: new MemoryStorage() }).loadChat(id)],
])('a message that is sent at once to a page that %s takes a failed one along', async (_, optionsOf) => {
  const server = await serveChats(['a1', 'a2']);
  const page = await (await openHook(server)).say('q1');
  await failOffline(page, () => page.send('q2'));
  page.options = await optionsOf(server, page);
  void page.reload();
  void page.send('q3');
  await page.endsWith('q1', 'a1', 'q2', 'q3', 'a2');
});

test('an edit that was made offline in mid-answer is not refused for its own Stop', async () => {
  const { server, page, isStopped } = await inMidAnswer(['a2']);
  await failOffline(page, () => page.hook.sendMessage({ text: 'edited', messageId: page.messages[0].id }));
  await isStopped();
  await page.has({ isReconnecting: false });
  await page.hook.retry();
  await page.endsWith('edited', 'a2');
  expect(linesOf(server.prompts[1])).toEqual(['user: edited']);
});

test('Stop on a page that was rendered in mid-answer waits for its first load', async () => {
  const { server, page, isStopped } = await inMidAnswer();
  const slow = hold();
  const config = { fetch: (...args) => slow().then(() => fetch(...args)) };
  const rendered = new HookPage(server, { id: page.id, ...(await page.transport.loadChat(page.id)), config });
  await rendered.hook.stop();
  slow.release();
  await isStopped();
  await rendered.endsWith('q1', 'One');
});

test('a Stop that waits for the network outlives a 401', async () => {
  let user = { userId: 'ann' };
  const { page, isStopped } = await inMidAnswer([], { authenticate: () => user });
  page.network.mode = 'offline';
  await page.hook.stop();
  user = null;
  page.network.mode = 'online';
  await page.fails(/UNAUTHENTICATED/);
  user = { userId: 'ann' };
  await page.reload();
  await isStopped();
});

test('a 401 after an offline load replaces its error', async () => {
  const page = new HookPage(await serveChats([], { authenticate: () => null }));
  page.network.mode = 'offline';
  await page.fails(/UNAVAILABLE/);
  page.network.mode = 'online';
  await page.fails(/UNAUTHENTICATED/);
  expect(page.errors.map(({ status }) => status)).toEqual(['UNAVAILABLE', 'UNAUTHENTICATED']);
});

test('a live page goes on watching after one 401', async () => {
  const server = await serveChats(['a1']);
  let watches = 0;
  const isRefused = (url) => url.endsWith('/watch') && watches++ === 0;
  const config = {
    fetch: async (url, init) => (isRefused(url) ? new Response('', { status: 401 }) : fetch(url, init)),
  };
  const page = await openHook(server, { live: true, config });
  await until(() => expect(watches).toBe(2));
  await (await openTab(server, page)).say('q1');
  await page.endsWith('q1', 'a1');
});

test('an unsent edit keeps its error through a switch of versions that fails', async () => {
  const page = await (await openHook(await serveChats(['a1', 'a2']))).say('q1');
  const [question, answer] = page.messages;
  await failOffline(page, () => page.hook.sendMessage({ text: 'edited', messageId: question.id }));
  await page.hook.switchVersion(answer.id, 0);
  await page.hook.retry();
  expect([page.lines, page.state.status]).toEqual([['edited'], 'error']);
  await page.hook.retry();
  await page.endsWith('edited', 'a2');
});

test.each([
  ['had not arrived', 'offline', 'a1'],
  ['had arrived unnoticed', 'lossy', 'a2'],
])('a failed edit of a question that %s is delivered', async (_, mode, answer) => {
  const server = await serveChats(['a1', 'a2']);
  const page = await openHook(server);
  page.network.mode = mode;
  await page.send('q1');
  await failOffline(page, () => page.hook.sendMessage({ text: 'edited', messageId: page.messages[0].id }));
  await page.hook.resumeStream();
  expect(page.lines).toEqual(['edited']);
  await page.hook.retry();
  await page.endsWith('edited', answer);
  expect(page.errors.map(({ status }) => status).filter((status) => status !== 'UNAVAILABLE')).toEqual([]);
});

test('a load that meets a change of the chat is made again', async () => {
  const server = await serveChats(['a1']);
  const replies = [];
  const page = await openHook(server, { config: { fetch: async (...args) => replies.shift() ?? fetch(...args) } });
  await (await openTab(server, page)).say('q1');
  replies.push(Response.json({ status: 'ABORTED', message: 'The chat has moved on.' }, { status: 409 }));
  await page.hook.resumeStream();
  await page.endsWith('q1', 'a1');
});

test("an edit that never arrived is not taken for another device's turn on that question", async () => {
  const pause = hold();
  const server = await serveChats(['a1', [pause, 'Theirs.']]);
  const page = await (await openHook(server)).say('q1');
  page.network.mode = 'silent';
  void page.hook.sendMessage({ text: 'edited', messageId: page.messages[0].id });
  await until(() => expect(page.network.open.size).toBe(1));
  const theirs = (await openTab(server, page)).regenerate();
  await pause.reached;
  await page.reload();
  pause.release();
  await theirs;
  await page.fails(/did not reach/);
  expect(page.lines).toEqual(['edited']);
});

test('an edit of an unsent question keeps the unsent one before it', async () => {
  const page = await openHook(await serveChats(['a1']));
  page.network.mode = 'offline';
  await page.say('q1', 'q2');
  await page.hook.sendMessage({ text: 'edited', messageId: page.messages[1].id });
  await page.hook.resumeStream();
  page.network.mode = 'online';
  await page.hook.retry();
  await page.endsWith('q1', 'edited', 'a1');
});

test('of two edits that wait for a Stop, only the later is sent', async () => {
  const { server, page } = await inMidAnswer(['a2']);
  const messageId = page.messages[0].id;
  await Promise.all(['first', 'second'].map((text) => page.hook.sendMessage({ text, messageId })));
  await page.endsWith('second', 'a2');
  expect([server.prompts.length, page.network.statuses.filter((status) => status !== 200)]).toEqual([2, []]);
});

test('a question after the one that is being edited does not come back in a reload', async () => {
  const server = await serveChats(['a1', 'a2']);
  const page = await (await openHook(server)).say('q1');
  page.network.mode = 'silent';
  void page.send('q2');
  await until(() => expect(page.network.open.size).toBe(1));
  void page.hook.sendMessage({ text: 'edited', messageId: page.messages[0].id });
  await page.reload();
  await page.fails();
  expect(page.lines).toEqual(['edited']);
  await page.hook.retry();
  await page.endsWith('edited', 'a2');
});

test('a catch-up that is asked for while a load is failing does not wait for the next attempt', async () => {
  const server = await serveChats(['a1', 'a2']);
  const page = await (await openHook(server)).say('q1');
  await (await openTab(server, page)).say('phone');
  page.network.mode = 'silent';
  void page.hook.resumeStream();
  await until(() => expect(page.network.open.size).toBe(1));
  const caughtUp = page.hook.resumeStream();
  page.network.mode = 'offline';
  page.network.mode = 'online';
  await caughtUp;
  expect(page.lines).toEqual(['q1', 'a1', 'phone', 'a2']);
});
