import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { genkitBeta, hold, linesOf, request, responsesIn } from '../support/agent';
import { outline, until } from '../support/chat';
import {
  expectReloadToMatch,
  expectValidPrompts,
  loadedLines,
  picture,
  post,
  storeKinds,
  twoInstances,
  wiretap,
} from '../support/chat-requests';
import { newTab, openTab, serveChats } from '../support/chat-server';

const echo = (prompt) => `Re ${prompt.at(-1).content.at(-1).text}`;

describe.each(storeKinds)('on a store %s', (_, newStore) => {
  test('a turn survives its client, and another instance streams it', async () => {
    const pause = hold();
    const [a, b] = await twoInstances([[['Once upon', pause, ' a time.']], []], { store: newStore() });
    const tab = newTab(a, { reconnect: false });
    const turn = tab.say('story');
    await tab.shows('Once upon');
    a.drop();
    await turn;
    const device = await openTab(b, tab);
    expect(device.lines).toEqual(['user: story']);
    const resumed = device.resumeStream();
    await device.shows('Once upon');
    pause.release();
    await resumed;
    expect(device.lines).toEqual(['user: story', 'assistant: Once upon a time.']);
    await expectReloadToMatch(b, device);
  });

  test('messages from four tabs at once follow each other', async () => {
    const server = await serveChats(echo, { store: newStore() });
    const id = crypto.randomUUID();
    await Promise.all(['a', 'b', 'c', 'd'].map((text) => newTab(server, {}, { id }).say(text)));
    expect(server.prompts.map(({ length }) => length)).toEqual([1, 3, 5, 7]);
    expect((await openTab(server, { id })).messages).toHaveLength(8);
  });

  test('of two tabs that approve at once, one pays', async () => {
    const server = await serveChats([request('pay', { sum: 5 }), 'Paid.'], { store: newStore() });
    const tab = await newTab(server).say('pay');
    const tabs = [tab, await openTab(server, tab)];
    await Promise.all(tabs.map((each) => each.decide(each.cards[0], { approved: true })));
    expect(server.ran()).toEqual(['pay']);
    expect(tabs.map(({ status }) => status).sort()).toEqual(['error', 'ready']);
  });

  test('regenerate and edit go back, with the state, also in the first turn', async () => {
    const note = (text) => [request('note', { text }), 'Noted.'];
    const server = await serveChats([...note('a'), ...note('b'), ...note('c'), 'Anew.'], { store: newStore() });
    const tap = wiretap();
    const tab = await newTab(server, { fetch: tap.fetch }).say('first', 'second');
    await tab.regenerate();
    expect((await tab.via.loadChat(tab.id)).custom).toEqual({ notes: ['a', 'c'] });
    await expectReloadToMatch(server, tab);
    await tab.sendMessage({ text: 'edited', messageId: tab.messages[0].id });
    expect(linesOf(server.prompts.at(-1))).toEqual(['user: edited']);
    expect((await tab.via.loadChat(tab.id)).custom?.notes).toBeUndefined();
    expect(tap.sent).toHaveLength(4);
    await expectReloadToMatch(server, tab);
  });
});

test('a dropped connection is replaced, and no token comes twice', async () => {
  const pause = hold();
  const server = await serveChats([['Once upon', pause, ' a time.']]);
  const tab = newTab(server);
  const turn = tab.say('story');
  await tab.shows('Once upon');
  server.drop();
  pause.release();
  await turn;
  expect(tab.answer).toBe('Once upon a time.');
});

test('a turn waits for one on another instance', async () => {
  const pause = hold();
  const turns = [];
  const [a, b] = await twoInstances([[['One', pause, ' whole.']], ['Two.']], { waitUntil: (turn) => turns.push(turn) });
  const tab = newTab(a);
  const other = await openTab(b, tab);
  const first = tab.say('first');
  await tab.shows('One');
  const second = other.say('second');
  await until(() => expect(turns).toHaveLength(2));
  pause.release();
  await Promise.all([first, second]);
  expect(linesOf(b.prompts[0])).toEqual(['user: first', 'model: One | whole.', 'user: second']);
});

test('the order of turns holds when the clock goes back', async ({ onTestFinished }) => {
  const tab = await newTab(await serveChats(echo)).say('a');
  vi.setSystemTime(Date.now() - 3_600_000);
  onTestFinished(() => void vi.useRealTimers());
  await tab.say('b');
  await tab.regenerate({ messageId: tab.messages[1].id });
  expect(await loadedLines(tab)).toEqual(['user: a', 'assistant: Re a']);
});

describe('the same request twice', () => {
  test.each([0, 1])('joins the running turn on instance %i, and replays it later', async (index) => {
    const pause = hold();
    const script = [request('pay', { sum: 5 }), ['Paid', pause, ' in full.'], 'Fine.'];
    const servers = await twoInstances([script, []]);
    const tap = wiretap();
    const tab = await newTab(servers[0], { fetch: tap.fetch }).say('pay');
    const turn = tab.decide(tab.cards[0], { approved: true });
    await tab.shows('Paid');
    const joined = post(servers[index], tap.sent[1]);
    pause.release();
    await turn;
    expect((await joined).text).toContain(' in full.');

    await tab.say('thanks');
    expect((await post(servers[index], tap.sent[1])).text).toContain(' in full.');
    expect(servers.flatMap((server) => server.ran())).toEqual(['pay']);
  });

  test('changes nothing, whichever request of a chat it is', async () => {
    const server = await serveChats(echo);
    const tap = wiretap();
    const tab = await newTab(server, { fetch: tap.fetch }).say('a', 'b');
    await tab.regenerate();
    await tab.regenerate();
    await tab.sendMessage({ text: 'edited', messageId: tab.messages[0].id });
    await tab.say('c');
    for (const body of tap.sent) {
      await post(server, body);
    }
    expect(server.prompts).toHaveLength(6);
    await expectReloadToMatch(server, tab);
  });
});

describe('a tab that is behind', () => {
  async function afterOtherTabPaid() {
    const server = await serveChats([request('pay', { sum: 5 }), 'Paid.', 'Fine.']);
    const tab = await newTab(server).say('pay');
    const stale = await openTab(server, tab);
    await tab.decide(tab.cards[0], { approved: true });
    return { server, tab, stale };
  }

  test.each([true, false])('gets 409 for approved: %s, and its card claims no outcome', async (approved) => {
    const { server, tab, stale } = await afterOtherTabPaid();
    await stale.decide(stale.cards[0], { approved });
    expect(stale.error.message).toMatch(/^ABORTED/);
    expect(stale.cards[0].state).not.toMatch(/^output/);
    expect(server.ran()).toEqual(['pay']);
    await expectReloadToMatch(server, tab);
  });

  test('changes no outcome by typing past a call', async () => {
    const { server, stale } = await afterOtherTabPaid();
    await stale.say('never mind');
    expect(responsesIn(server.prompts[2])[0].output).toMatchObject({ paid: 5 });
    expect((await openTab(server, stale)).cards[0].state).toBe('output-available');
  });

  test('cannot approve a later call that has the same ref and input', async () => {
    const pay = request('pay', { sum: 5 }, 'call-0');
    const server = await serveChats([pay, pay]);
    const tab = await newTab(server).say('pay');
    const stale = await openTab(server, tab);
    await tab.regenerate();
    await stale.decide(stale.cards[0], { approved: true });
    expect(stale.error.message).toMatch(/^ABORTED/);
    expect(server.ran()).toEqual([]);
  });

  test('hides no turn by sending', async () => {
    const server = await serveChats(echo);
    const tab = await newTab(server).say('a');
    const stale = await openTab(server, tab);
    await tab.say('b');
    await stale.say('c');
    expect(await loadedLines(tab)).toEqual([...tab.lines, 'user: c', 'assistant: Re c']);
  });

  test('closes a call that it has not seen by sending', async () => {
    const server = await serveChats(['One.', request('pay', { sum: 5 }), 'Fine.']);
    const tab = await newTab(server).say('a');
    const stale = await openTab(server, tab);
    await tab.say('pay');
    await stale.say('c');
    expect(stale.answer).toBe('Fine.');
    expectValidPrompts(server);
  });
});

test('a file that is sent past an open call takes one request', async () => {
  const server = await serveChats([request('pay', { sum: 5 }), 'A picture.']);
  const tap = wiretap();
  const tab = await newTab(server, { fetch: tap.fetch }).say('pay');
  await tab.sendMessage({ text: 'look', files: [picture] });
  expect(tap.sent).toHaveLength(2);
  expect(linesOf(server.prompts[1]).at(-1)).toBe('user: image/png | look');
  expect(outline(tab.lastMessage)).toEqual(['text A picture.']);
  expectValidPrompts(server);
  await expectReloadToMatch(server, tab);
});

test('regenerating a question that another tab has taken away leaves the open calls open', async () => {
  const server = await serveChats(['One.', 'Two.', request('pay', { sum: 1 })]);
  const tab = newTab(server);
  const behind = await openTab(server, tab);
  await tab.say('first');
  await behind.say('second');
  await tab.regenerate();
  await behind.regenerate();
  expect(behind.error.message).toContain('moved on');
  await tab.decide(tab.cards[0], { approved: true });
  expect(tab.cards[0].state).toBe('output-available');
});

test('a page joins a turn that has ended before its stream was opened', async () => {
  // A stream is waited for only just after its turn's end.
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const [pause, opening] = [hold(), hold()];
  const shared = new genkitBeta.InMemoryStreamManager();
  const streamManager = {
    open: (streamId) => opening().then(() => shared.open(streamId)),
    subscribe: (...given) => shared.subscribe(...given).finally(opening.release),
  };
  const store = new genkitBeta.InMemorySessionStore();
  const first = await serveChats([['One', pause, ' two']], { store, streamManager });
  const tab = newTab(first);
  const turn = tab.say('q1');
  await pause.reached;
  const other = await openTab(await serveChats([], { store, streamManager }), tab);
  pause.release();
  await turn;
  await other.resumeStream();
  expect([other.answer, other.error]).toEqual(['One two', undefined]);
});
