import { renderToString } from 'react-dom/server';
import { describe, expect, test, vi } from 'vitest';
import { hold, linesOf, request, serveAgent, viaJson } from '../support/agent';
import { until } from '../support/chat';
import { newTab, serveChats } from '../support/chat-server';
import {
  allServers,
  focus,
  inBrowser,
  linesOn,
  openPage,
  Page,
  resumingServers,
  storingServers,
} from '../support/react';

inBrowser();

const greeting = [{ id: 'hello', role: 'assistant', parts: [{ type: 'text', text: 'Hello!' }] }];

describe.each(allServers)('on %s', (_, serve) => {
  test('a new chat loads, and answers with no other status in between', async () => {
    const page = await openPage(await serve(['a1']));
    await page.say('q1');
    expect(page.lines).toEqual(['q1', 'a1']);
    expect(page.statuses.join(' ')).toMatch(/^loading ready (submitted )?(streaming )?ready$/);
    expect(page.errors).toEqual([]);
  });

  test('a greeting shows at once, and stays through a turn and a focus', async () => {
    const page = await openPage(await serve(['a1']), { messages: greeting });
    expect(linesOn(page.renders[0].messages)).toEqual(['Hello!']);
    await page.settled();
    await page.say('q1');
    focus();
    await page.settled();
    expect(page.lines).toEqual(['Hello!', 'q1', 'a1']);
    expect(page.errors).toEqual([]);
  });

  test.each([
    ['while it loads', undefined],
    ['with messages from the server', []],
  ])('a message that an effect sends on mount %s goes once', async (_, messages) => {
    const server = await serve(['a1']);
    const onMount = vi.fn().mockImplementationOnce((chat) => chat.sendMessage({ text: 'q1' }));
    const page = await openPage(server, { messages, onMount });
    await page.shows('q1', 'a1');
    expect(server.prompts).toHaveLength(1);
  });
});

describe.each(storingServers)('on %s', (_, serve) => {
  test('a stored chat is there in the render that ends loading, also when throttled', async () => {
    const server = await serve(['a1']);
    const { id } = await newTab(server).say('q1');
    const page = await openPage(server, { id, experimental_throttle: 5000 });
    expect(linesOn(page.renders.find(({ isLoading }) => !isLoading).messages)).toEqual(['q1', 'a1']);
  });

  test('a greeting gives way to the stored chat, and is not doubled', async () => {
    const page = await openPage(await serve(['a1']), { messages: greeting });
    await page.say('q1');
    const reloaded = await page.reload({ messages: greeting });
    await reloaded.shows('Hello!', 'q1', 'a1');
  });

  test.each([
    ['', undefined],
    [' behind a greeting', greeting],
  ])('a failed load%s is an error, and retry loads again', async (_, messages) => {
    const server = await serve(['a1']);
    const { id } = await newTab(server).say('q1');
    const page = new Page(server, { id, messages });
    page.network.isDown = true;
    await page.mount();
    await page.has({ status: 'error', isLoading: false, error: { status: 'UNAVAILABLE' } });
    expect(page.errors).toContain(page.chat.error);
    page.network.isDown = false;
    await page.chat.retry();
    await page.shows('q1', 'a1');
    await page.has({ status: 'ready', error: undefined });
    expect(page.network.of('turn')).toEqual([]);
  });

  test('a message sent past a failed load brings the history too', async () => {
    const server = await serve(['a1', 'a2']);
    const page = new Page(server, { id: (await newTab(server).say('q1')).id });
    page.network.isDown = true;
    await page.mount();
    await page.has({ status: 'error' });
    page.network.isDown = false;
    await page.say('q2');
    await page.shows('q1', 'a1', 'q2', 'a2');
  });
});

test.each(resumingServers)('on %s a reload joins the turn, and is not ready before it ends', async (_, serve) => {
  const pause = hold();
  const server = await serve([['One', pause, ' two']]);
  const first = await openPage(server);
  void first.send('q1');
  await first.shows('q1', 'One');
  const page = await first.reload();
  await page.shows('q1', 'One');
  expect(page.statuses).not.toContain('ready');
  pause.release();
  await page.shows('q1', 'One two');
  await page.equalsStore();
  expect(server.prompts).toHaveLength(1);
});

test('an agent that is known to have no store is never loaded', async () => {
  const page = await openPage(await serveAgent(['a1'], { store: null }), { config: { stateManagement: 'client' } });
  await page.say('q1');
  focus();
  await page.settled();
  expect(page.network.of('getSnapshot')).toEqual([]);
});

test('a missing snapshot route is an error that says what to mount', async () => {
  const server = await serveAgent([]);
  const page = await openPage(server, { config: { getSnapshotUrl: `${server.origin}/missing` } });
  expect(page.chat.error.message).toContain('getSnapshotDataAction');
});

describe('server rendering', () => {
  async function renderOnServer(server, id) {
    const loaded = viaJson(await server.chats.loadChat(id, { agent: server.agent }));
    const page = new Page(server, { id, ...loaded });
    return { page, html: renderToString(page.tree) };
  }

  test('reads neither a random number nor the clock, which Next.js forbids in a prerender', async () => {
    const { tree } = new Page(await serveChats([]), { id: crypto.randomUUID() });
    const spies = [vi.spyOn(Math, 'random'), vi.spyOn(Date, 'now')];
    renderToString(tree);
    const counts = spies.map(({ mock }) => mock.calls.length);
    vi.restoreAllMocks();
    expect(counts).toEqual([0, 0]);
  });

  test('gives the chat with no request, and hydrates with its state and no loading', async () => {
    const server = await serveChats([
      [request('note', { text: 'n' }), request('write', { name: 'f', text: 'x' })],
      'a1',
    ]);
    const { page, html } = await renderOnServer(server, (await newTab(server).say('q1')).id);
    expect(html).toBe('<p>q1</p><p>a1</p>');
    expect(page.network.requests).toEqual([]);
    await page.mount(html);
    await page.settled();
    expect(page.errors).toEqual([]);
    expect(page.statuses).toEqual(['ready']);
    expect(page.renders[0]).toMatchObject({ custom: { notes: ['n'] }, artifacts: [{ name: 'f' }] });
    expect(page.chat.artifacts).toBe(page.renders[0].artifacts);
  });

  test('in mid-answer hydrates, and joins the turn', async () => {
    const pause = hold();
    const server = await serveChats([['One', pause, ' two']]);
    const other = newTab(server);
    void other.say('q1');
    await pause.reached;
    const { page, html } = await renderOnServer(server, other.id);
    await page.mount(html);
    await page.has({ status: 'streaming' });
    pause.release();
    await page.shows('q1', 'One two');
    expect(page.errors).toEqual([]);
  });

  test('keeps its messages, with no error, when the browser cannot catch up', async () => {
    const server = await serveChats(['a1']);
    const { page, html } = await renderOnServer(server, (await newTab(server).say('q1')).id);
    page.network.isDown = true;
    await page.mount(html);
    await until(() => expect(page.network.requests).not.toEqual([]));
    await page.settled();
    expect(page.statuses).toEqual(['ready']);
    expect(page.lines).toEqual(['q1', 'a1']);
  });
});

test('setMessages changes the screen alone, until the next catch-up', async () => {
  const server = await serveChats(['a1', 'a2']);
  const page = await (await openPage(server)).say('q1');
  page.chat.setMessages([]);
  await page.shows();
  focus();
  await page.shows('q1', 'a1');
  page.chat.setMessages((messages) => messages.slice(0, 0));
  // In the same task, the message would be an edit.
  await page.settled();
  await page.say('q2');
  expect(linesOf(server.prompts[1])).toEqual(['user: q1', 'model: a1', 'user: q2']);
  await page.shows('q1', 'a1', 'q2', 'a2');
});
