import { describe, expect, test } from 'vitest';
import { genkitBeta, hold, request, require, serveAgent } from '../support/agent';
import { until } from '../support/chat';
import { newTab, openTab, serveChats } from '../support/chat-server';
import { focus, inBrowser, openPage, storingServers } from '../support/react';

inBrowser();

describe.each(storingServers)('on %s', (_, serve) => {
  test.each([
    ['focus', focus],
    ['coming online', () => window.dispatchEvent(new window.Event('online'))],
    ['becoming visible', () => document.dispatchEvent(new window.Event('visibilitychange'))],
  ])("%s brings another device's turn, in one quiet request", async (_, trigger) => {
    const server = await serve(['a1', 'a2']);
    const page = await (await openPage(server)).say('q1');
    await (await openTab(server, page)).say('q2');
    page.forgetRenders();
    page.network.requests = [];
    trigger();
    await page.shows('q1', 'a1', 'q2', 'a2');
    await page.settled();
    expect(page.statuses).toEqual(['ready']);
    expect(page.network.requests).toHaveLength(1);
  });

  test("two tabs show each other's turns, and then fall quiet", async () => {
    const server = await serve(['a1', 'a2']);
    const left = await openPage(server);
    const right = await openPage(server, { id: left.id });
    await left.say('q1');
    await right.shows('q1', 'a1');
    await right.say('q2');
    await left.shows('q1', 'a1', 'q2', 'a2');
    await Promise.all([left.settled(), right.settled()]);
    await left.equalsStore();
    await right.equalsStore();
  });

  test('a focus during its own turn waits for the end', async () => {
    const pause = hold();
    const page = await openPage(await serve([['One', pause, ' two']]));
    await page.settled();
    void page.send('q1');
    await page.shows('q1', 'One');
    page.network.requests = [];
    focus();
    pause.release();
    page.network.before = () => page.errors.push(...(page.lines[1] === 'One two' ? [] : ['loaded too early']));
    await until(() => expect(page.network.of('getSnapshot')).toHaveLength(1));
    await page.settled();
    expect(page.errors).toEqual([]);
  });

  test('a load that a message overtakes does not take it off the screen', async () => {
    const server = await serve(['a1']);
    const [slow, page] = [hold(), await openPage(server)];
    await page.settled();
    const { body } = page.network.requests[0];
    const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
    const outdated = await fetch(`${server.url}/getSnapshot`, init);
    page.network.before = () => slow().then(() => outdated);
    focus();
    await slow.reached;
    page.network.before = undefined;
    await page.send('q1');
    await page.shows('q1', 'a1');
    page.forgetRenders();
    slow.release();
    await page.settled();
    expect(new Set(page.renders.map(({ messages }) => messages.length))).toEqual(new Set([2]));
  });

  test('a stale approval ends by showing what happened, with no error', async () => {
    const server = await serve([request('pay', { sum: 1 }), 'Not paid.']);
    const page = await (await openPage(server)).say('q1');
    const other = await openTab(server, page);
    await other.decide(other.cards[0], { approved: false });
    await page.approve();
    await page.shows('q1', 'Not paid.');
    await page.settled();
    expect(page.cards[0].state).toBe('output-denied');
    expect(page.statuses).not.toContain('error');
    expect(page.errors).toEqual([]);
    expect(server.ran()).toEqual([]);
  });

  test('a catch-up that fails shows nothing, and is repeated until it works', async () => {
    const server = await serve(['a1', 'a2']);
    const page = await (await openPage(server)).say('q1');
    await (await openTab(server, page)).say('q2');
    Object.assign(page.network, { isDown: true, requests: [] });
    page.forgetRenders();
    focus();
    await until(() => expect(page.network.requests.length).toBeGreaterThan(3));
    page.network.isDown = false;
    await page.shows('q1', 'a1', 'q2', 'a2');
    expect(page.statuses).toEqual(['ready']);
  });
});

test('a message from a tab that is behind brings the turns that it missed', async () => {
  const server = await serveChats(['a1', 'a2', 'a3']);
  const page = await (await openPage(server)).say('q1');
  await (await openTab(server, page)).say('q2');
  await page.say('q3');
  await page.shows('q1', 'a1', 'q2', 'a2', 'q3', 'a3');
});

test('a question that was not delivered stays, below the turns that the tab missed', async () => {
  const server = await serveChats(['a1', 'a2']);
  const page = await (await openPage(server)).say('q1');
  page.network.isDown = true;
  await page.say('mine');
  await (await openTab(server, page)).say('q2');
  page.network.isDown = false;
  focus();
  await page.shows('q1', 'a1', 'q2', 'a2', 'mine');
  await page.settled();
  expect(page.chat.status).toBe('error');
});

test('an attempt that was given up leaves the screen', async () => {
  const { retry } = require('genkit/model/middleware');
  const failure = new genkitBeta.GenkitError({ status: 'UNAVAILABLE', message: 'busy' });
  const server = await serveChats([['Half', failure], 'Whole'], {
    use: [retry({ initialDelayMs: 1, noJitter: true })],
  });
  const page = await (await openPage(server)).say('q1');
  await page.shows('q1', 'Whole');
});

test.each([
  ['the chat server', serveChats, {}],
  ['an agent without a store', (script) => serveAgent(script, { store: null }), { stateManagement: 'client' }],
])('on %s a 409 that catching up does not explain is an error', async (_, serve, config) => {
  const page = await openPage(await serve(['a1']), { config });
  page.network.before = (kind) => kind === 'turn' && new Response('Conflict', { status: 409 });
  await page.say('q1');
  expect(page.chat.error.status).toBe('ABORTED');
  expect(page.errors).toHaveLength(1);
  page.network.before = undefined;
  await page.chat.retry();
  await page.shows('q1', 'a1');
});

test('a turn on an instance whose stream is out of reach is waited for, with no request loop', async () => {
  const pause = hold();
  const running = await serveChats([['One', pause, ' two']], { heartbeatMs: 1000 });
  const other = await serveChats([], { store: running.store, heartbeatMs: 1000 });
  const sender = newTab(running);
  void sender.say('q1');
  await pause.reached;
  const page = await openPage(other, { id: sender.id });
  await page.has({ status: expect.stringMatching(/submitted|streaming/) });
  pause.release();
  await page.shows('q1', 'One two');
  await page.settled();
  expect(page.network.of('join').length).toBeLessThan(3);
  expect(page.statuses).not.toContain('error');
});

test('a turn whose instance has died ends as it is stored, and retry goes on', async () => {
  const dying = await serveChats([['One', hold()]], { heartbeatMs: 300 });
  const other = await serveChats([' two'], { store: dying.store, heartbeatMs: 300 });
  const page = await openPage(dying, { config: { reconnect: { initialDelayMs: 1 } } });
  const moved = (url, init) => fetch(url.replace(dying.origin, other.origin), init);
  let send = fetch;
  await page.rerender({ config: { fetch: (url, init) => send(url, init) } });
  void page.send('q1');
  await page.shows('q1', 'One');
  send = moved;
  dying.kill();
  await page.has({ status: 'error' });
  await page.chat.retry();
  await page.has({ status: 'ready' });
  expect(page.lines[1]).toMatch(/ two$/);
  page.server = other;
  await page.equalsStore();
});
