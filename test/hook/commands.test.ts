// The order of what the user does, and how the hook learns what became of it.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hold, linesOf, request, responsesIn, serveAgent } from '../support/agent';
import { chatWith, MemoryStorage, until } from '../support/chat';
import { expectReloadToMatch, failure, picture } from '../support/chat-requests';
import { openTab, serveChats } from '../support/chat-server';
import { HookPage, openHook } from '../support/hook-page';

const pay = request('pay', { sum: 5 });
const isSkipped = (card) => card.callProviderMetadata?.genkit.skipped === true;
const refusedOn = (page) => page.messages.map(({ metadata }) => metadata?.genkit?.refused);

describe.each([
  ['the chat server', serveChats],
  ["Genkit's own route", serveAgent],
])('on %s', (_, serve) => {
  test('what was queued behind an open call goes with the message that is typed past it', async () => {
    const page = await openHook(await serve([pay, 'a']));
    await Promise.race([page.send('q1'), page.send('first')]);
    await page.send('second');
    await page.endsWith('q1', '', 'first', 'second', 'a');
    expect(page.cards.map(isSkipped)).toEqual([true]);
  });

  test('what was queued behind an error goes with the message that is typed past it', async () => {
    const page = await openHook(await serve([new Error('down'), 'a']));
    await Promise.race([page.send('q1'), page.send('first')]);
    await page.fails();
    await page.send('second');
    await page.endsWith('q1', 'first', 'second', 'a');
  });

  test.each([
    [true, 'approval-requested', 'skipped'],
    [false, 'output-denied', 'denied'],
  ])('approved: %s and then a message, both offline, end in the message alone', async (approved, state, told) => {
    const server = await serve([pay, 'Not paid.']);
    const page = await (await openHook(server)).say('q1');
    page.network.mode = 'offline';
    await page.hook.chat.addToolApprovalResponse({ id: page.cards[0].approval.id, approved, reason: 'no' });
    await page.fails();
    await page.send('wait');
    page.network.mode = 'online';
    await page.hook.retry();
    await page.endsWith('q1', '', 'wait', 'Not paid.');
    expect([page.cards[0].state, isSkipped(page.cards[0]), server.ran()]).toEqual([state, approved, []]);
    expect(JSON.stringify(responsesIn(server.prompts[1]))).toContain(told);
    await expectReloadToMatch(server, page);
  });

  test.each([
    ['last', ['small', 'x'.repeat(3000)], [undefined, undefined, 'all']],
    ['first', ['x'.repeat(3000), 'small'], ['all', undefined, undefined]],
  ])('of two unsent messages, only the %s, which is too large, is marked', async (_, texts, marks) => {
    const server = await serve(['a']);
    let isOnline = true;
    async function send(url, init) {
      if (!isOnline) {
        throw new TypeError('fetch failed');
      }
      return init.body.length > 2000 ? new Response('', { status: 413 }) : fetch(url, init);
    }
    const page = await openHook(server, { config: { fetch: send } });
    isOnline = false;
    await page.send(texts[0]);
    isOnline = true;
    await page.send(texts[1]);
    await until(() => expect(refusedOn(page)).toEqual(marks));
    expect(server.prompts.map(linesOf)).toEqual([['user: small']]);
  });
});

test('an approval whose reply was lost stays on its card while the user types on', async () => {
  const server = await serveChats([pay, 'Paid.', 'Welcome.']);
  const page = await (await openHook(server)).say('q1');
  page.network.mode = 'lossy';
  await page.approve();
  await until(() => expect(server.prompts).toHaveLength(2));
  page.network.mode = 'offline';
  const states = new Set();
  page.hook.subscribe(() => states.add(page.cards[0].state));
  await page.send('thanks');
  page.network.mode = 'online';
  await page.hook.retry();
  await page.endsWith('q1', 'Paid.', 'thanks', 'Welcome.');
  expect([...states.add(page.cards[0].state)]).toEqual(['approval-responded', 'output-available']);
});

describe('an edit', () => {
  const edit = (page, text, index = 0) => page.hook.sendMessage({ text, messageId: page.messages[index].id });

  test('of an unsent message, which another device has overtaken, leaves all that was typed in its order', async () => {
    const server = await serveChats(['theirs', 'ours']);
    const page = await openHook(server);
    page.network.mode = 'offline';
    for (const text of ['q1', 'q2', 'q3']) {
      await page.send(text);
    }
    await edit(page, 'edited', 1);
    await (await openHook(server, { id: page.id })).say('other');
    page.network.mode = 'online';
    await page.hook.retry();
    await until(() => expect(page.errors.at(-1).reason).toBe('behind'));
    expect(page.lines).toEqual(['other', 'theirs', 'q1', 'q2', 'q3']);
    await page.hook.retry();
    await page.endsWith('other', 'theirs', 'q1', 'q2', 'q3', 'ours');
  });

  test('that is taken back brings back the unsent message that it displaced', async () => {
    const page = await (await openHook(await serveChats(['a1', 'a2']))).say('q1');
    page.network.mode = 'offline';
    await page.send('q2');
    await edit(page, 'edited');
    await page.reload();
    page.hook.unqueue(page.messages[0].id);
    expect([page.lines, page.state.status]).toEqual([['q1', 'a1', 'q2'], 'error']);
    await page.hook.retry();
    await page.endsWith('q1', 'a1', 'q2', 'a2');
  });

  test('is not refused for an earlier one that was taken back and had arrived', async () => {
    const server = await serveChats(['a1', 'a2', 'a3']);
    const page = await (await openHook(server)).say('q1');
    page.network.mode = 'lossy';
    await edit(page, 'first');
    page.network.mode = 'offline';
    page.hook.unqueue(page.messages[0].id);
    await edit(page, 'second');
    page.network.mode = 'online';
    await page.hook.retry();
    await page.endsWith('second', 'a3');
  });

  test('whose reply was lost is found, though another device has since gone back over it', async () => {
    const server = await serveChats(() => 'a');
    const page = await (await openHook(server)).say('q1');
    page.network.mode = 'lossy';
    await edit(page, 'edited');
    page.network.mode = 'offline';
    const phone = await openTab(server, page);
    await phone.resumeStream();
    await phone.sendMessage({ text: 'theirs', messageId: phone.messages[0].id });
    await phone.say(...'0123456789');
    await page.reload();
    await page.endsWith(...phone.messages.map(({ parts }) => parts.at(-1).text));
  });

  test.each([
    ['an edit of a question that is gone', (page) => edit(page, 'edited', 2)],
    ['a regenerate', (page) => page.hook.regenerate({ messageId: page.messages[0].id })],
  ])('that another device has made pointless is dropped, and handed back: %s', async (_, redo) => {
    const server = await serveChats(['a1', 'a2', 'Theirs.']);
    const page = await (await openHook(server)).say('q1', 'q2');
    page.network.mode = 'offline';
    await redo(page);
    const phone = await openTab(server, page);
    await phone.regenerate({ messageId: phone.messages[0].id });
    page.network.mode = 'online';
    await page.endsWith('q1', 'Theirs.');
    expect(page.errors.at(-1).reason).toBe('behind');
  });
});

describe.each([
  ['a network error', () => Promise.reject(new TypeError('fetch failed'))],
  ['a 502', async () => new Response('Bad gateway', { status: 502 })],
  ['a 504', async () => new Response('Timeout', { status: 504 })],
])('%s', (_, fail) => {
  async function pageWithOutage(server, options?) {
    const outage = { isOn: false, missed: 0, ...options };
    function send(url, init) {
      outage.missed += Number(outage.isOn);
      return outage.isOn ? fail() : fetch(url, init);
    }
    const page = new HookPage(server, { config: { fetch: send, reconnect: { initialDelayMs: 2, maxAttempts: 100 } } });
    async function end() {
      await until(() => expect([outage.missed > 2, page.state.isReconnecting]).toEqual([true, true]));
      outage.isOn = false;
    }
    return { page, outage, end };
  }

  test('shows only as isReconnecting, and a message goes by itself afterwards', async () => {
    const { page, outage, end } = await pageWithOutage(await serveChats(['a1']));
    await page.has({ isLoading: false });
    outage.isOn = true;
    void page.send('q1');
    await end();
    await page.endsWith('q1', 'a1');
    expect([page.errors, page.state.isReconnecting]).toEqual([[], false]);
  });

  test('keeps the first load going', async () => {
    const { page, end } = await pageWithOutage(await serveChats([]), { isOn: true });
    await end();
    await page.endsWith();
    expect(page.errors).toEqual([]);
  });

  test('does not make an approval go by itself', async () => {
    const server = await serveChats([pay, 'Paid.']);
    const { page, outage, end } = await pageWithOutage(server);
    await page.say('q1');
    outage.isOn = true;
    await page.approve();
    await end();
    expect(page.errors).toEqual([]);
    await page.fails(/did not reach/);
    expect(server.ran()).toEqual([]);
  });
});

test('a second hook on the same storage follows the turn with a few requests, and one of them runs a client tool', async () => {
  const held = new Set();
  async function lock(name, _options, work) {
    const isFree = !held.has(name);
    held.add(name);
    await work(isFree ? { name } : null);
    return isFree && held.delete(name);
  }
  vi.stubGlobal('navigator', { locks: { request: lock } });
  onTestFinished(() => void vi.unstubAllGlobals());
  const [pause, onToolCall, storage] = [hold(), vi.fn(), new MemoryStorage()];
  const server = await serveChats([['One', pause, request('question', {})]]);
  const first = await openHook(server, { storage, onToolCall });
  void first.send('q1');
  await first.shows('q1', 'One');
  const second = await openHook(server, { id: first.id, storage, onToolCall });
  await second.has({ status: 'streaming' });
  pause.release();
  for (const page of [first, second]) {
    await until(() => expect([page.cards.length, page.state.status]).toEqual([1, 'ready']));
    expect(page.errors).toEqual([]);
  }
  expect(first.network.statuses.length + second.network.statuses.length).toBeLessThan(9);
  expect(onToolCall).toHaveBeenCalledOnce();
  second.leave();
  first.leave();
  await until(() => expect(held.size).toBe(0));
});

describe('a lost approval', () => {
  test('is not sent by an empty message', async () => {
    const server = await serveAgent([pay, 'Skipped.']);
    const page = await (await openHook(server)).say('q1');
    page.network.mode = 'offline';
    await page.approve();
    await page.fails();
    page.network.mode = 'online';
    await page.send('');
    await page.send('never mind');
    await until(() => expect(page.lines.at(-1)).toBe('Skipped.'));
    expect(server.ran()).toEqual([]);
  });

  test("is looked for before a message goes to Genkit's own route, so the model knows that it paid", async () => {
    const server = await serveAgent([pay, 'Paid.', 'Welcome.']);
    const page = await (await openHook(server)).say('q1');
    page.network.mode = 'lossy';
    await page.approve();
    await page.fails();
    await until(async () =>
      expect(JSON.stringify(await chatWith(server).transport.loadChat(page.id))).toContain('Paid.'),
    );
    page.network.mode = 'online';
    await page.send('thanks');
    await page.endsWith('q1', 'Paid.', 'thanks', 'Welcome.');
    expect(linesOf(server.prompts[2])).toContain('model: Paid.');
  });

  test('that a draining server turned away does not go again once the user has typed past it', async () => {
    const server = await serveChats([pay, 'Skipped.']);
    let typing;
    async function send(url, init) {
      if (typing || !init.body.includes('"approve"')) {
        return fetch(url, init);
      }
      typing = page.send('never mind');
      const headers = { 'x-genkit-chat-heartbeat': '10000' };
      return Response.json({ status: 'UNAVAILABLE', message: 'Shutting down.' }, { status: 503, headers });
    }
    const page = await openHook(server, { config: { fetch: send, reconnect: { initialDelayMs: 1 } } });
    await page.say('q1');
    await page.approve();
    await page.endsWith('q1', '', 'never mind', 'Skipped.');
    expect(server.ran()).toEqual([]);
  });

  test('lets the queue go with the message that is typed past it', async () => {
    const page = await openHook(await serveChats([pay, 'Both.']));
    await Promise.race([page.send('q1'), page.send('first')]);
    await until(() => expect([page.cards.length, page.state.status]).toEqual([1, 'ready']));
    page.network.mode = 'offline';
    await page.approve();
    await until(() => expect(page.state.isReconnecting || page.state.error).toBeTruthy());
    page.network.mode = 'online';
    void page.send('second');
    await page.endsWith('q1', '', 'first', 'second', 'Both.');
  });
});

describe('after a reload', () => {
  test('each queued message has its own body', async () => {
    const pause = hold();
    const models = [];
    const send = (url, init) => {
      const { data, model } = JSON.parse(init.body);
      models.push(...(data.message ? [model] : []));
      return fetch(url, init);
    };
    const page = await openHook(await serveChats([['a1', pause], 'a2', 'a3', 'a4']), { config: { fetch: send } });
    void page.send('q1');
    await page.shows('q1', 'a1');
    for (const [text, model] of [['q2', 'A'], ['q3', 'B'], ['q4']]) {
      void page.send(text, model && { body: { model } });
    }
    await page.reload();
    pause.release();
    await page.endsWith('q1', 'a1', 'q2', 'a2', 'q3', 'a3', 'q4', 'a4');
    expect(models).toEqual([undefined, 'A', 'B', undefined]);
  });

  test('a screen that the app has kept does not prove that a message has arrived', async () => {
    const page = await (await openHook(await serveChats(['a1', 'a2']))).say('q1');
    page.network.mode = 'offline';
    await page.send('q2');
    await page.reload({ messages: page.messages });
    await page.fails();
    await page.hook.retry();
    await page.endsWith('q1', 'a1', 'q2', 'a2');
  });

  const leaveOutbox = (page, entries) =>
    page.storage.set(`genkit-chat-outbox:${page.server.url}:${page.id}`, JSON.stringify({ v: 1, entries }));

  test("release 0.3's question in flight keeps its answer below it", async () => {
    const pause = hold();
    const page = await (await openHook(await serveAgent(['a1', ['a2', pause]], { durable: true }))).say('q1');
    void page.send('q2');
    await page.shows('q1', 'a1', 'q2', 'a2');
    const message = page.messages[2];
    leaveOutbox(page, [{ kind: 'ask', id: message.id, at: Date.now(), message, status: 'accepted' }]);
    await page.reload();
    await page.shows('q1', 'a1', 'q2', 'a2');
    await page.hook.stop();
    pause.release();
    await page.endsWith('q1', 'a1', 'q2', 'a2');
  });

  test("release 0.3's message that was typed past a failed one goes by itself", async () => {
    const page = await (await openHook(await serveChats(['a1', 'a2']))).say('q1');
    const [at, error] = [Date.now(), { status: 'UNAVAILABLE', message: 'Offline.' }];
    leaveOutbox(page, [
      { kind: 'ask', id: 'm2', at, message: { text: 'q2' }, status: 'failed', error },
      { kind: 'queued', id: 'm3', at, message: { text: 'q3' }, passes: ['m2'] },
    ]);
    await page.reload();
    await page.endsWith('q1', 'a1', 'q2', 'q3', 'a2');
  });
});

test("on Genkit's own route, an unsent picture that the model refuses does not fail the next message", async () => {
  const hasFile = (prompt) => prompt.some(({ content }) => content.some(({ media }) => media));
  const page = await openHook(await serveAgent((prompt) => (hasFile(prompt) ? failure('INVALID_ARGUMENT') : 'Fine.')));
  page.network.mode = 'offline';
  await page.hook.sendMessage({ text: 'look', files: [picture] });
  page.network.mode = 'online';
  await page.send('second');
  await page.endsWith('look', 'second', 'Fine.');
});

test('one Retry sends a message that failed for a sign-in that had expired', async () => {
  let isSignedIn = true;
  const send = async (url, init) => (isSignedIn ? fetch(url, init) : new Response('', { status: 401 }));
  const page = await (await openHook(await serveChats(['a1', 'a2']), { config: { fetch: send } })).say('q1');
  isSignedIn = false;
  await page.send('q2');
  await page.hook.resumeStream();
  isSignedIn = true;
  await page.hook.retry();
  await page.endsWith('q1', 'a1', 'q2', 'a2');
});

test("on Genkit's own route, the model is not told of a skip if nobody can find out whether an approval has arrived", async () => {
  const server = await serveAgent([pay, 'Let me check.']);
  let isLoadDown = false;
  const send = (url, init) =>
    isLoadDown && url.endsWith('getSnapshot') ? Promise.reject(new Error('down')) : page.network.fetch(url, init);
  const page = new HookPage(server, { config: { fetch: send } });
  await page.say('q1');
  page.network.mode = 'offline';
  await page.approve();
  await page.fails();
  [page.network.mode, isLoadDown] = ['online', true];
  await page.send('did it go?');
  expect(JSON.stringify(responsesIn(server.prompts[1]))).toContain('may have run');
});
