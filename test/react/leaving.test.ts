import { AsyncLocalStorage, createHook } from 'node:async_hooks';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hold, request } from '../support/agent';
import { until } from '../support/chat';
import { newTab, serveChats } from '../support/chat-server';
import { inBrowser, linesOn, openPage, resumingServers } from '../support/react';

inBrowser();

const isClosed = (page) => until(() => expect(page.network.of('turn')[0].signal.aborted).toBe(true));

describe.each(resumingServers)('on %s', (_, serve) => {
  test.each([
    ['straight after sending', () => undefined],
    ['in mid-answer', (page) => page.shows('q1', 'One')],
  ])('unmounting %s closes the connection, and the turn goes on', async (_, moment) => {
    const pause = hold();
    const server = await serve([['One', pause, ' two']]);
    const page = await openPage(server);
    void page.send('q1');
    const waiting = moment(page);
    if (waiting) {
      await waiting;
    }
    page.unmount();
    await pause.reached;
    await isClosed(page);
    const back = await openPage(server, { id: page.id, storage: page.storage });
    await back.shows('q1', 'One');
    pause.release();
    await back.shows('q1', 'One two');
    expect(page.network.of('stop')).toEqual([]);
  });

  test('another id shows nothing of the first chat, whose turn and queue are there on the way back', async () => {
    const pause = hold();
    const server = await serve(['other answer', ['One', pause, request('note', { text: 'n' })], ' two', 'a2']);
    const other = await newTab(server).say('other question');
    const page = await openPage(server);
    const { id } = page;
    void page.send('q1');
    await page.shows('q1', 'One');
    void page.send('queued');
    await page.has({ queue: [{ message: { text: 'queued' } }] });

    page.renders = [];
    await page.rerender({ id: other.id });
    pause.release();
    await until(() => expect(server.prompts).toHaveLength(3));
    await page.shows('other question', 'other answer');
    expect(page.statuses).toEqual(['loading', 'ready']);
    expect(page.renders.flatMap(({ messages }) => linesOn(messages))).not.toContain('q1');
    expect(page.chat.queue).toEqual([]);
    expect(page.chat.custom?.notes).toBeUndefined();

    await page.rerender({ id });
    await page.shows('q1', 'One two', 'queued', 'a2');
    await page.has({ custom: { notes: ['n'] } });
  });
});

test('a slow load does not write into the chat that took its place', async () => {
  const slow = hold();
  const server = await serveChats(['a1']);
  const stored = await newTab(server).say('q1');
  const page = await openPage(server);
  await page.settled();
  page.network.before = slow;
  await page.rerender({ id: stored.id });
  await slow.reached;
  page.network.before = undefined;
  await page.rerender({ id: crypto.randomUUID() });
  await page.has({ isLoading: false });
  slow.release();
  await page.settled();
  expect(page.lines).toEqual([]);
});

test('unmounting leaves no listener or channel', async () => {
  await openPage(await serveChats([])).then((first) => first.unmount());
  const spies = [window, document].map((target) => ({
    added: vi.spyOn(target, 'addEventListener'),
    removed: vi.spyOn(target, 'removeEventListener'),
  }));
  const open = new Set();
  const Real = BroadcastChannel;
  class Channel extends Real {
    constructor(name) {
      super(name);
      open.add(this);
    }
    close() {
      open.delete(this);
      super.close();
    }
  }
  vi.stubGlobal('BroadcastChannel', Channel);
  onTestFinished(() => void vi.stubGlobal('BroadcastChannel', Real).restoreAllMocks());

  const page = await (await openPage(await serveChats(['a1']))).say('q1');
  expect(open.size).toBe(1);
  page.unmount();
  expect(open.size).toBe(0);
  for (const { added, removed } of spies) {
    expect(removed.mock.calls).toEqual(added.mock.calls);
  }
});

test('unmounting after a Stop, and while reconnecting, leaves no timer', async () => {
  const timers = new Set();
  // Other tests share this process, so only the timers that this page's own work sets are counted.
  const ownWork = new AsyncLocalStorage();
  const hook = createHook({
    init(id, type) {
      if (type === 'Timeout' && ownWork.getStore()) {
        timers.add(id);
      }
    },
    destroy: (id) => timers.delete(id),
  });
  // A stub stands in for the server, whose connections would have timers of their own.
  const stream = () => new ReadableStream({ start: (controller) => controller.error(new TypeError('terminated')) });
  const page = await openPage(
    { url: '/agent' },
    { config: { stateManagement: 'client', reconnect: { initialDelayMs: 60_000 } } },
  );
  page.network.before = () => new Response(stream(), { headers: { 'x-genkit-stream-id': 'one' } });
  hook.enable();
  onTestFinished(() => void hook.disable());

  void ownWork.run(true, () => page.send('q1'));
  await page.has({ isReconnecting: true });
  await ownWork.run(true, () => page.chat.stop());
  await page.has({ isReconnecting: false });
  void ownWork.run(true, () => page.send('q2'));
  await page.has({ isReconnecting: true });
  expect(timers.size).toBeGreaterThan(0);
  ownWork.run(true, () => page.unmount());
  await until(() => expect(timers.size).toBe(0));
});
