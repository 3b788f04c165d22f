import { describe, expect, test } from 'vitest';
import { hold, linesOf, request, serveAgent } from '../support/agent';
import { until } from '../support/chat';
import { failure } from '../support/chat-requests';
import { newTab, serveChats } from '../support/chat-server';
import { allServers, focus, inBrowser, openPage, Page, resumingServers } from '../support/react';

inBrowser();

const pay = request('pay', { sum: 1 });

async function whileOffline(page, act) {
  page.network.isDown = true;
  await act(page.chat);
  await page.has({ status: 'error' });
  await page.settled();
  page.network.isDown = false;
}

async function retry(page) {
  await page.chat.retry();
  await page.has({ status: 'ready', error: undefined });
  await page.settled();
}

describe.each(allServers)('on %s', (_, serve) => {
  test('a question that never arrived outlives a focus, and goes once with its options', async () => {
    const server = await serve(['a1', 'a2']);
    const page = await (await openPage(server)).say('q1');
    await whileOffline(page, () => page.send('q2', { body: { model: 'big' } }));
    focus();
    await page.settled();
    expect(page.lines).toEqual(['q1', 'a1', 'q2']);
    expect(page.chat.status).toBe('error');
    await Promise.all([retry(page), retry(page)]);
    await page.shows('q1', 'a1', 'q2', 'a2');
    expect(linesOf(server.prompts[1])).toEqual(['user: q1', 'model: a1', 'user: q2']);
    expect(page.network.of('turn').at(-1).body.model).toBe('big');
  });

  test("a chat's first question that never arrived stays an error throughout a focus", async () => {
    const server = await serve(['a1']);
    const page = await openPage(server);
    await whileOffline(page, () => page.send('q1'));
    const failedAt = page.renders.length - 1;
    focus();
    await page.settled();
    expect(page.lines).toEqual(['q1']);
    expect(new Set(page.renders.slice(failedAt).map(({ status }) => status))).toEqual(new Set(['error']));
    await retry(page);
    expect(page.lines).toEqual(['q1', 'a1']);
    expect(server.prompts).toHaveLength(1);
  });

  test.each([
    ['an edit', 'edited', (chat) => chat.sendMessage({ text: 'edited', messageId: chat.messages[2].id })],
    ['a regenerate', 'q2', (chat) => chat.regenerate()],
  ])('%s that never arrived still goes back', async (_, asked, redo) => {
    const server = await serve(['a1', 'a2', 'again']);
    const page = await (await openPage(server)).say('q1', 'q2');
    await whileOffline(page, redo);
    await retry(page);
    expect(page.lines).toEqual(['q1', 'a1', asked, 'again']);
    expect(linesOf(server.prompts[2])).toEqual(['user: q1', 'model: a1', `user: ${asked}`]);
  });

  test('an edit that never arrived outlives a focus', async () => {
    const page = await (await openPage(await serve(['a1', 'a2', 'again']))).say('q1', 'q2');
    await whileOffline(page, (chat) => chat.sendMessage({ text: 'edited', messageId: chat.messages[2].id }));
    focus();
    await page.settled();
    await retry(page);
    expect(page.lines).toEqual(['q1', 'a1', 'edited', 'again']);
  });

  test('an approval that never arrived runs its tool once', async () => {
    const server = await serve([pay, 'a1']);
    const page = await (await openPage(server)).say('q1');
    await whileOffline(page, () => page.approve());
    await retry(page);
    expect(page.lines).toEqual(['q1', 'a1']);
    expect(server.ran()).toEqual(['pay']);
  });

  test('a model that fails after an approved tool goes on without running it again', async () => {
    const server = await serve([pay, failure('UNAVAILABLE'), 'a1']);
    const page = await (await openPage(server)).say('q1');
    await page.approve();
    await page.has({ status: 'error' });
    await retry(page);
    expect(page.lines).toEqual(['q1', 'a1']);
    expect(server.ran()).toEqual(['pay']);
  });

  test('onError may retry', async () => {
    const page = await openPage(await serve([new Error('down'), 'a1']), { onError: () => page.chat.retry() });
    void page.send('q1');
    await page.shows('q1', 'a1');
  });
});

describe.each(resumingServers)('a lost connection on %s', (_, serve) => {
  async function inMidAnswer(config?) {
    const pause = hold();
    const server = await serve([['One', pause, ' two']]);
    const page = await openPage(server, { config });
    void page.send('q1');
    await page.shows('q1', 'One');
    return { server, page, pause };
  }

  test('shows as isReconnecting until it is replaced', async () => {
    const { server, page, pause } = await inMidAnswer();
    const slow = hold();
    page.network.before = slow;
    server.drop();
    await page.has({ isReconnecting: true, status: 'streaming' });
    slow.release();
    await page.has({ isReconnecting: false, status: 'streaming' });
    pause.release();
    await page.shows('q1', 'One two');
    expect(page.statuses).not.toContain('error');
  });

  test('is rejoined by retry, also after one that came too early', async () => {
    const { server, page, pause } = await inMidAnswer();
    await whileOffline(page, server.drop);
    expect(page.chat.isReconnecting).toBe(false);
    await whileOffline(page, (chat) => chat.retry());
    void page.chat.retry();
    await page.has({ status: 'streaming' });
    pause.release();
    await page.shows('q1', 'One two');
    expect(page.network.of('turn')).toHaveLength(1);
  });

  test('is mended by coming online, when the turn has ended meanwhile', async () => {
    const { server, page, pause } = await inMidAnswer();
    await whileOffline(page, server.drop);
    pause.release();
    window.dispatchEvent(new window.Event('online'));
    await page.shows('q1', 'One two');
    await page.has({ status: 'ready' });
  });
});

test("on Genkit's route, retry rejoins without a snapshot route", async () => {
  const pause = hold();
  const server = await serveAgent([['One', pause, ' two']], { durable: true });
  const page = await openPage(server, { messages: [], config: { getSnapshotUrl: `${server.origin}/missing` } });
  void page.send('q1');
  await page.shows('q1', 'One');
  await whileOffline(page, server.drop);
  pause.release();
  await retry(page);
  expect(page.lines).toEqual(['q1', 'One two']);
  expect(server.prompts).toHaveLength(1);
});

test("on Genkit's route, a failed answer is begun again", async () => {
  const page = await (await openPage(await serveAgent([['One', new Error('down')], 'a1']))).say('q1');
  await retry(page);
  expect(page.lines).toEqual(['q1', 'a1']);
});

describe.each([
  ['in the same page', (page) => page],
  ['after a reload', (page) => page.reload()],
])('on the chat server, %s', (_, comeBack) => {
  test('a failed answer goes on', async () => {
    const server = await serveChats([request('forecast', { city: 'Oslo' }), ['One', new Error('down')], ' two']);
    const page = await comeBack(await (await openPage(server)).say('q1'));
    await retry(page);
    expect(page.lines).toEqual(['q1', 'One two']);
    expect(server.ran()).toEqual(['forecast']);
    await page.equalsStore();
  });

  test.each([
    ['in mid-answer', ['One', new Error('down')], 'One two'],
    ['before its first word', new Error('down'), ' two'],
  ])('one that failed %s goes on past an earlier approval', async (_, failure, answer) => {
    const server = await serveChats([pay, 'a1', failure, ' two']);
    const first = await (await openPage(server)).say('q1');
    await first.approve();
    await first.shows('q1', 'a1');
    const page = await comeBack(await first.say('q2'));
    await retry(page);
    expect(page.lines).toEqual(['q1', 'a1', 'q2', answer]);
    expect(server.ran()).toEqual(['pay']);
    await page.equalsStore();
  });

  test('a question that never arrived is sent past an approval that was typed past', async () => {
    const server = await serveChats([[pay, pay], 'a2', 'a3']);
    const first = await (await openPage(server)).say('q1');
    await first.approve();
    await first.say('q2');
    await whileOffline(first, () => first.send('q3'));
    const page = await comeBack(first);
    await page.settled();
    expect(page.lines.at(-1)).toBe('q3');
    await retry(page);
    expect(page.lines.slice(2)).toEqual(['q2', 'a2', 'q3', 'a3']);
    await page.equalsStore();
  });
});

test('a question whose response was lost is not answered twice', async () => {
  const pause = hold();
  const server = await serveChats([[pause, 'a1']]);
  const loseResponse = async (url, init) => {
    await fetch(url, init);
    throw new TypeError('fetch failed');
  };
  const page = await openPage(server);
  await page.rerender({ config: { fetch: loseResponse } });
  await page.say('q1');
  await page.rerender({ config: {} });
  pause.release();
  await retry(page);
  await until(() => expect(page.lines).toEqual(['q1', 'a1']));
  expect(server.prompts).toHaveLength(1);
});

test('an edit of a message that does not exist throws, and the next message is an ordinary one', async () => {
  const page = await (await openPage(await serveChats(['a0', 'a1']))).say('q0');
  await expect(page.chat.sendMessage({ text: 'x', messageId: 'none' })).rejects.toThrow('not found');
  await page.settled();
  const loads = page.network.of('getSnapshot').length;
  await page.say('q1');
  expect(page.network.of('getSnapshot')).toHaveLength(loads);
});

test('a click on Retry that also focuses the page sends the question', async () => {
  const page = await openPage(await serveChats(['a1']));
  await whileOffline(page, () => page.send('q1'));
  focus();
  await page.chat.retry();
  await page.shows('q1', 'a1');
});

test('a click on Retry that also focuses the page only loads, after a failed load', async () => {
  const server = await serveChats([['One', new Error('down')], 'unwanted']);
  const page = new Page(server, { id: (await newTab(server).say('q1')).id });
  await whileOffline(page, () => page.mount());
  focus();
  await retry(page);
  expect(page.lines).toEqual(['q1', 'One']);
});
