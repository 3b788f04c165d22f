import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hold, linesOf, request } from '../support/agent';
import { MemoryStorage, until } from '../support/chat';
import { picture } from '../support/chat-requests';
import { as, byHeader, openTab, serveChats, untilStopped } from '../support/chat-server';
import { HookPage, openHook } from '../support/hook-page';

const pay = request('pay', { sum: 5 });

async function offline(page, act) {
  page.network.mode = 'offline';
  void act();
  await page.fails();
  page.network.mode = 'online';
}

async function inMidAnswer(later, options?) {
  const pause = hold();
  const server = await serveChats([['One', pause], ...later]);
  const page = await openHook(server, options);
  void page.send('q1');
  await page.shows('q1', 'One');
  return { server, page, pause };
}

describe('a queued message', () => {
  test('outlives a reload with its body, and its headers are never stored', async () => {
    const { server, page, pause } = await inMidAnswer([request('identity', {}), 'Two']);
    const bodies = [];
    void page.send('q2', { body: { model: 'big' }, headers: { authorization: 'secret' } });
    expect([...page.storage.values()].join()).not.toContain('secret');
    await page.reload();
    const { fetch } = page.network;
    page.hook.options.transport = new page.transport.constructor({
      url: server.url,
      storage: page.storage,
      fetch: (url, init) => bodies.push(JSON.parse(init.body)) && fetch(url, init),
    });
    pause.release();
    await page.endsWith('q1', 'One', 'q2', 'Two');
    expect(bodies.find(({ data }) => data.message).model).toBe('big');
    expect([...page.storage.keys()]).toEqual([]);
  });

  test.each([
    ['share', (storage) => storage],
    ['copy', (storage) => new MemoryStorage(storage)],
  ])('goes once from two tabs that %s their storage', async (_, storageFor) => {
    const { server, page, pause } = await inMidAnswer(['Two', 'Twice']);
    void page.send('q2');
    const twin = await openHook(server, { id: page.id, storage: storageFor(page.storage) });
    pause.release();
    await Promise.all([page, twin].map((each) => each.endsWith('q1', 'One', 'q2', 'Two')));
    expect(server.prompts).toHaveLength(2);
  });

  test('that does not fit in storage outlives a change of chat, and the turn is joined after a reload', async () => {
    const storage = Object.assign(new MemoryStorage(), { quota: 2000 });
    const files = [{ ...picture, url: picture.url + 'A'.repeat(4000) }];
    const pause = hold();
    const page = await openHook(await serveChats([['One', pause], 'Two', 'Three']), { storage });
    void page.hook.sendMessage({ text: 'q1', files });
    await page.shows('q1', 'One');
    const settled = [page.hook.sendMessage({ text: 'large', files }), page.send('small')];
    page.leave();
    await Promise.all(settled);
    page.enter();
    await page.has({ queue: [{ message: { text: 'large' } }, { message: { text: 'small' } }] });
    await page.reload();
    await page.has({ status: 'streaming' });
    pause.release();
    await page.endsWith('q1', 'One', 'small', 'Two');
  });

  test('expires after a day', async () => {
    const { page } = await inMidAnswer([]);
    void page.send('q2');
    const now = Date.now();
    const clock = vi.spyOn(Date, 'now').mockReturnValue(now + 86_400_001);
    const reloading = page.reload();
    clock.mockRestore();
    await reloading;
    expect(page.state.queue).toEqual([]);
  });

  test.each([{ headers: { user: 'bob' } }, {}])('is kept for its user, and is not shown to %j', async (config) => {
    const pause = hold();
    onTestFinished(pause.release);
    const page = await openHook(await serveChats([['One', pause]], { authenticate: byHeader }), { config: as('ann') });
    void page.send('q1');
    await page.shows('q1', 'One');
    void page.send('q2');
    page.config = config;
    await page.reload();
    expect([page.state.status, page.state.queue, page.lines]).toEqual(['error', [], []]);
    page.config = as('ann');
    await page.reload();
    expect(page.state.queue).toHaveLength(1);
  });
});

describe('a message that failed to arrive', () => {
  test('keeps its error through a reload, and goes ahead of the next', async () => {
    const server = await serveChats(['a1', 'a2']);
    const page = await (await openHook(server)).say('q1');
    await offline(page, () => page.send('q2'));
    await page.reload();
    await page.fails(/UNAVAILABLE/);
    await page.say('q3');
    expect(linesOf(server.prompts[1])).toEqual(['user: q1', 'model: a1', 'user: q2', 'user: q3']);
  });

  test('is an edit that goes ahead of the next message, also after a reload', async () => {
    const server = await serveChats(['a1', 'a2', 'a3']);
    const page = await (await openHook(server)).say('wrong');
    await offline(page, () => page.hook.sendMessage({ text: 'right', messageId: page.messages[0].id }));
    await page.reload();
    await page.fails();
    void page.send('q2');
    await page.endsWith('right', 'a2', 'q2', 'a3');
  });

  test('is found out after a reload that cut its request off', async () => {
    const page = await openHook(await serveChats(['a1']));
    page.network.mode = 'silent';
    void page.send('q1');
    await until(() => expect(page.network.open.size).toBe(1));
    await page.reload();
    expect([page.lines, page.state.status]).toEqual([['q1'], 'submitted']);
    await page.fails(/did not reach/);
    await page.hook.retry();
    await page.endsWith('q1', 'a1');
  });

  test('is a request that never ends', async () => {
    const page = await openHook(await serveChats(['a1'], { heartbeatMs: 300 }));
    page.network.mode = 'silent';
    void page.send('q1');
    await page.fails(/UNAVAILABLE/);
    page.network.mode = 'online';
    await page.hook.retry();
    await page.endsWith('q1', 'a1');
  });
});

describe('a message that the server refused', () => {
  const refusalsOn = (page) => page.messages.map(({ metadata }) => metadata?.genkit?.refused);
  const large = 'x'.repeat(3000);

  test('is marked, stays on the screen, and goes only on retry()', async () => {
    const server = await serveChats(['a1'], { maxRequestBytes: 2000 });
    const page = await openHook(server);
    await page.say(large, 'q2');
    await page.reload();
    await page.endsWith(large, 'q2', 'a1');
    expect([refusalsOn(page), server.prompts.map(linesOf)]).toEqual([['all', undefined, undefined], [['user: q2']]]);

    const generous = await serveChats(['a2'], { store: server.store });
    page.config = { fetch: (url, init) => fetch(url.replace(server.origin, generous.origin), init) };
    await page.reload();
    await page.hook.retry();
    await page.endsWith('q2', 'a1', large, 'a2');
    expect(refusalsOn(page)).not.toContain('all');
  });

  test('is an edit, whose text stays below the turns that it would have replaced', async () => {
    const page = await (await openHook(await serveChats(['a1', 'a2'], { maxRequestBytes: 2000 }))).say('q1');
    await page.hook.sendMessage({ text: large, messageId: page.messages[0].id });
    await page.say('q2');
    await page.endsWith('q1', 'a1', large, 'q2', 'a2');
    page.hook.unqueue(page.messages[2].id);
    expect(page.lines).toEqual(['q1', 'a1', 'q2', 'a2']);
  });
});

describe('a Stop with no network', () => {
  test.each([
    ['the same page', (page) => Object.assign(page.network, { mode: 'online' })],
    ['the page after a reload', (page) => page.reload()],
    ['a page that has left the chat', (page) => [page.leave(), Object.assign(page.network, { mode: 'online' })]],
  ])('is delivered by %s', async (_, comeBack) => {
    const point = untilStopped();
    const page = await openHook(await serveChats([['One', point]]));
    void page.send('q1');
    await page.shows('q1', 'One');
    page.network.mode = 'offline';
    await page.hook.stop();
    expect(page.state.isReconnecting).toBe(true);
    await comeBack(page);
    await until(() => expect(point.isStopped).toBe(true));
  });

  test('ends no later turn', async () => {
    const second = hold();
    const { server, page, pause } = await inMidAnswer([['Two', second, '.']]);
    page.network.mode = 'offline';
    await page.hook.stop();
    pause.release();
    void (await openTab(server, page)).say('q2');
    await second.reached;
    page.network.mode = 'online';
    await until(() =>
      expect([page.lines.at(-1), [...page.storage.values()].join().includes('"stop"')]).toEqual(['Two', false]),
    );
    second.release();
    await page.endsWith('q1', 'One', 'q2', 'Two.');
  });
});

describe('an approval', () => {
  test('whose reply was lost comes to show its outcome', async () => {
    const server = await serveChats([pay, 'Paid.']);
    const page = await (await openHook(server)).say('q1');
    page.network.mode = 'lossy';
    await page.approve();
    await page.fails();
    page.network.mode = 'online';
    await page.endsWith('q1', 'Paid.');
    expect([page.cards[0].state, server.ran()]).toEqual(['output-available', ['pay']]);
  });

  test.each([
    ['in the same page', () => {}],
    ['after a reload', (page) => page.reload().then(() => page.fails())],
  ])('that never arrived is skipped by the next message %s', async (_, comeBack) => {
    const server = await serveChats([pay, 'Not paid.']);
    const page = await (await openHook(server)).say('q1');
    await offline(page, () => page.approve());
    await comeBack(page);
    await page.say('never mind');
    expect([page.lines.at(-1), page.cards[0].state, server.ran()]).toEqual(['Not paid.', 'approval-requested', []]);
  });

  test("is typed past although the SDK's own queue is turned on", async () => {
    const page = await openHook(await serveChats([pay, 'Not paid.']), { experimental_queue: true });
    expect((await page.say('q1', 'never mind')).lines.at(-1)).toBe('Not paid.');
  });
});

test('a turn in flight that release 0.2 left in storage is shown', async () => {
  const server = await serveChats([]);
  const [id, storage] = [crypto.randomUUID(), new MemoryStorage()];
  const questions = [{ id: 'q', role: 'user', parts: [{ type: 'text', text: 'q1' }] }];
  const record = { v: 1, requestId: 'r', answerId: 'a', questions, isRedo: false, takenIds: [], resumed: [] };
  storage.set(`genkit-chat:${server.url}:${id}`, JSON.stringify(record));
  const page = new HookPage(server, { id, storage });
  await page.fails(/did not reach/);
  expect(page.lines).toEqual(['q1']);
});
