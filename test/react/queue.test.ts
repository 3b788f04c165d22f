import { describe, expect, test } from 'vitest';
import { hold, linesOf, request } from '../support/agent';
import { until } from '../support/chat';
import { newTab, serveChats, untilStopped } from '../support/chat-server';
import { allServers, inBrowser, openPage, Page } from '../support/react';

inBrowser();

const waits = (page, ...texts) => until(() => expect(page.queued).toEqual(texts));

describe.each(allServers)('on %s', (_, serve) => {
  test('messages wait for the answer, go in order with their own options, and can be taken back', async () => {
    const pause = hold();
    const page = await openPage(await serve([[pause, 'a1'], 'a2', 'a4']));
    const sent = [page.send('q1'), page.send('q2'), page.send('q3'), page.send('q4', { body: { model: 'big' } })];
    await waits(page, 'q2', 'q3', 'q4');
    page.chat.unqueue(page.chat.queue[1].id);
    await waits(page, 'q2', 'q4');
    pause.release();
    await Promise.all(sent);
    await page.shows('q1', 'a1', 'q2', 'a2', 'q4', 'a4');
    expect(page.queued).toEqual([]);
    expect(page.network.of('turn').at(-1).body.model).toBe('big');
  });

  test('a queued message waits for an open call, and for the answer after it', async () => {
    const server = await serve([request('pay', { sum: 1 }), 'a1', 'a2']);
    const page = await openPage(server);
    const turn = page.send('q1');
    void page.send('q2');
    await turn;
    await page.settled();
    expect(page.queued).toEqual(['q2']);
    await page.approve();
    await page.shows('q1', 'a1', 'q2', 'a2');
    expect(server.ran()).toEqual(['pay']);
  });

  test('it goes after Stop', async () => {
    const page = await openPage(await serve([['One', untilStopped()], 'a2']));
    void page.send('q1');
    void page.send('q2');
    await page.shows('q1', 'One');
    await page.chat.stop();
    await page.shows('q1', 'One', 'q2', 'a2');
  });

  test('after an error it waits for the retry', async () => {
    const page = await openPage(await serve([new Error('down'), 'a1', 'a2']));
    void page.send('q1');
    void page.send('q2');
    await page.has({ status: 'error' });
    await page.settled();
    expect(page.queued).toEqual(['q2']);
    await page.chat.retry();
    await page.shows('q1', 'a1', 'q2', 'a2');
  });

  test('regenerate in mid-answer goes before it', async () => {
    const page = await openPage(await serve([['One', untilStopped()], 'a1', 'a2']));
    void page.send('q1');
    void page.send('q2');
    await page.shows('q1', 'One');
    await page.chat.regenerate();
    await page.shows('q1', 'a1', 'q2', 'a2');
  });
});

test('a message sent while loading follows the stored chat', async () => {
  const slow = hold();
  const server = await serveChats(['a1', 'a2']);
  const page = new Page(server, { id: (await newTab(server).say('q1')).id });
  page.network.before = slow;
  await page.mount();
  void page.send('q2');
  await waits(page, 'q2');
  expect(page.lines).toEqual([]);
  slow.release();
  await page.shows('q1', 'a1', 'q2', 'a2');
  expect(linesOf(server.prompts[1])).toEqual(['user: q1', 'model: a1', 'user: q2']);
});

test('a message sent the moment an answer ends does not overtake the queue', async () => {
  const page = await openPage(await serveChats(['a1', 'a2', 'a3']));
  const turn = page.send('q1');
  void page.send('q2');
  await turn;
  await page.say('q3');
  expect(page.lines).toEqual(['q1', 'a1', 'q2', 'a2', 'q3', 'a3']);
});

test('a message typed past an open call goes at once', async () => {
  const server = await serveChats([request('pay', { sum: 1 }), 'a2']);
  const page = await (await openPage(server)).say('q1', 'q2');
  expect(page.lines).toEqual(['q1', '', 'q2', 'a2']);
  expect(server.ran()).toEqual([]);
});

test('clearError lets the queue go', async () => {
  const page = await openPage(await serveChats([['One', new Error('down')], 'a2']));
  void page.send('q1');
  void page.send('q2');
  await page.has({ status: 'error' });
  page.chat.clearError();
  await page.shows('q1', 'One', 'q2', 'a2');
});
