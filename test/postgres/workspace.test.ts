// Changing a chat without a turn, and what a sidebar and a header need.
import { describe, expect, test } from 'vitest';
import { hold, request } from '../support/agent';
import { until } from '../support/chat';
import { failure } from '../support/chat-requests';
import { as, newTab, openTab, serveChats } from '../support/chat-server';
import { openHook } from '../support/hook-page';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';

const doc = (text, name = 'a.md') => ({ name, parts: [{ text }] });

async function serveWorkspace(script, options?) {
  const server = await serveWithDatabase(script, options);
  const caller = { agent: server.agent, ...auth('ann') };
  const page = await openHook(server, { ...ann, live: options?.live });
  return {
    ...{ server, page, caller },
    update: (change) => server.chats.updateChat(page.id, change, caller),
    load: () => server.chats.loadChat(page.id, caller),
    listed: async () => (await server.chats.listChats({}, auth('ann'))).chats[0],
  };
}

describe('updateChat', () => {
  test('reaches a live page and the next turn, and of many at once the last wins', async () => {
    const { page, update } = await serveWorkspace(
      [request('write', { name: 'b.md', text: 'kept' }), 'One.', request('note', { text: 'later' }), 'Two.'],
      { live: true },
    );
    await page.say('q1');
    await Promise.all(
      [1, 2, 3, 4].map((count) => update({ custom: { notes: [count] }, artifacts: [doc(`v${count}`)] })),
    );
    await until(() => expect(page.state.artifacts).toEqual([doc('kept', 'b.md'), doc('v4')]));
    await page.say('q2');
    expect(page.state.custom).toEqual({ notes: [4, 'later'] });
  });

  test('puts no page behind, however often it is called, and belongs to its version', async () => {
    const { page, update, load } = await serveWorkspace(['One.', 'Two.']);
    await page.say('q1');
    for (let count = 0; count < 35; count++) {
      await update({ custom: { count } });
    }
    await page.hook.regenerate();
    await page.endsWith('q1', 'Two.');
    expect([page.errors, (await load()).custom]).toEqual([[], undefined]);
    await page.hook.switchVersion(page.messages[1].id, 0);
    expect(page.state.custom).toEqual({ count: 34 });
  });

  test("keeps a failed answer's status, its body and its Retry, and a request's id", async () => {
    const bodies = [];
    const script = [failure('UNAVAILABLE'), [() => bodies.push(server.ai.currentContext().body), 'Back.']];
    const { server, page, update, caller, listed } = await serveWorkspace(script);
    const send = () =>
      server.chats.send(page.id, { text: 'q1' }, { ...caller, requestId: 'once', body: { tone: 'dry' } });
    await (await send()).answer;
    await update({ custom: {} });
    await (await send()).answer;
    expect([(await listed()).status, server.prompts.length]).toEqual(['failed', 1]);
    await (await openTab(server, page, ann.config)).sendMessage();
    expect(bodies).toEqual([{ tone: 'dry' }]);
  });

  test('waits for a running turn, where metadata does not', async () => {
    const pause = hold();
    const { page, update, load, listed } = await serveWorkspace([
      [pause, request('write', { name: 'a.md', text: 'agent' })],
      'Done.',
    ]);
    void page.send('q1');
    await pause.reached;
    const updating = update({ artifacts: [doc('user')], metadata: { isPinned: true } });
    await until(async () => expect(await listed()).toMatchObject({ status: 'running', metadata: { isPinned: true } }));
    pause.release();
    await updating;
    expect((await load()).artifacts).toEqual([doc('user')]);
  });

  test('is refused in onTurnStart, where it would outrun its turn without end', async () => {
    const refusals = [];
    const onTurnStart = () => update({ custom: 1 }).catch(({ status }) => void refusals.push(status));
    const { page, update } = await serveWorkspace(['One.'], { onTurnStart });
    await page.say('q1');
    expect([refusals, page.lines]).toEqual([['FAILED_PRECONDITION'], ['q1', 'One.']]);
  });

  test('cannot take a chat past its limit, and one that is too large changes no metadata', async () => {
    const { page, update, load } = await serveWorkspace(['x'.repeat(5000)], { limits: { historyBytes: 8000 } });
    await page.say('q1');
    await expect(update({ artifacts: [doc('y'.repeat(3000))] })).rejects.toThrow('historyBytes');
    await expect(update({ custom: 'y'.repeat(9000), metadata: { isSaved: true } })).rejects.toThrow('historyBytes');
    expect((await load()).info.metadata).toEqual({});
  });

  test('is refused inside its own turn, and works in onTurnEnd', async () => {
    const onTurnEnd = () => update({ custom: 'at the end' });
    const beforeTool = () => update({ custom: 'inside' });
    const { page, update, load } = await serveWorkspace([request('identity', {}), 'Done.'], {
      onTurnEnd,
      agent: { beforeTool },
    });
    await page.say('q1');
    expect(page.cards[0].errorText).toMatch(/^FAILED_PRECONDITION/);
    await until(async () => expect((await load()).custom).toBe('at the end'));
  });

  test.each([
    ['an artifact without a name', { artifacts: [{ parts: [] }] }, /name/],
    ['a BigInt', { custom: 1n }, /JSON/],
    ['more than a turn could read', { custom: 'x'.repeat(9000) }, /historyBytes/],
  ])('refuses %s', async (_, change, pattern) => {
    const { page, update } = await serveWorkspace(['One.'], { limits: { historyBytes: 8000 } });
    await page.say('q1');
    await expect(update(change)).rejects.toThrow(pattern);
  });
});

describe("a chat's status", () => {
  test('follows its turns and its version, in the list and on the page', async () => {
    const { page, listed } = await serveWorkspace([request('pay', {}), ['Half', failure('UNAVAILABLE')], 'Fine.']);
    const hasStatus = (status) =>
      until(async () => expect([(await listed()).status, page.state.info?.status]).toEqual([status, status]));
    await page.send('q1');
    await hasStatus('waiting');
    await page.approve();
    await hasStatus('failed');
    await page.hook.regenerate();
    await hasStatus('idle');
    await page.hook.switchVersion(page.messages[1].id, 0);
    await hasStatus('failed');
  });

  test('is failed once its instance has died', async () => {
    const pause = hold();
    const { server, page } = await serveWorkspace([['Half', pause]], { heartbeatMs: 30 });
    const { chats } = await server.another();
    await server.chats.send(page.id, { text: 'q1' }, { agent: server.agent, ...auth('ann') });
    server.kill();
    await until(async () => expect((await chats.findChats()).chats[0].status).toBe('failed'));
  });
});

describe('info', () => {
  test("has the user's level, and metadata for the owner alone", async () => {
    const { server, page, update } = await serveWorkspace(['One.'], { access: () => 'manage' });
    await page.say('Trip');
    await update({ metadata: { deal: 1 } });
    const infos = await Promise.all(
      ['ann', 'bob'].map(async (name) => (await newTab(server, as(name)).via.loadChat(page.id)).info),
    );
    expect(infos.map(({ title, access, metadata }) => [title, access, metadata])).toEqual([
      ['Trip', 'manage', { deal: 1 }],
      ['Trip', 'manage', undefined],
    ]);
  });

  test('reaches a live page while its first turn runs', async () => {
    const pause = hold();
    const { page } = await serveWorkspace([['One', pause]], { live: true });
    void page.send('q1');
    await page.has({ info: { title: 'q1', status: 'running' } });
    pause.release();
  });

  test('has a rename at once on a live page, also in the middle of its own turn', async () => {
    const pause = hold();
    const { server, page } = await serveWorkspace(['One.', ['Two', pause]], { live: true });
    const { chats } = await server.another();
    await page.say('q1');
    void page.send('q2');
    await page.shows('q1', 'One.', 'q2', 'Two');
    await chats.renameChat(page.id, 'Renamed', auth('ann'));
    await page.has({ status: 'streaming', info: { title: 'Renamed' } });
    pause.release();
  });

  test.each([
    ['a store without a list', () => serveChats(['One.'])],
    ['Postgres without users', () => serveWithDatabase(['One.'], { authenticate: undefined })],
  ])('has the title from the first question on %s', async (_, serve) => {
    const page = await openHook(await serve());
    expect(page.state.info).toBeUndefined();
    await page.send('Trip');
    await page.has({ info: { id: page.id, title: 'Trip', status: 'idle', access: 'manage' } });
  });
});

test('search ignores accents on either side, and takes its words in any order', async () => {
  const { server, caller } = await serveWorkspace([]);
  const titles = ['Café in São Paulo', 'Cafe\u0301 budget', 'Łódź "50%"', '한국 여행'];
  for (const title of titles) {
    await server.chats.createChat(crypto.randomUUID(), { title }, caller);
  }
  const find = async (search) =>
    (await server.chats.listChats({ search }, auth('ann'))).chats.map(({ title }) => titles.indexOf(title)).sort();
  const searches = ['cafe', 'PAULO café', '"50%" lodz', '여행 한국', '하', 'cafe lodz'];
  expect(await Promise.all(searches.map(find))).toEqual([[0, 1], [0], [2], [3], [], []]);
});

test.each([
  ['ΚΑΙΡΟΣ', 'Καιρός'],
  ['καιρος', 'ΚΑΙΡΟΣ'],
  ['isi', 'ısı'],
  ['hamrun', 'Ħamrun'],
  ['שלום', 'שָׁלוֹם'],
  ['كتاب', 'كِتَاب'],
])('a search for %s finds %s', async (search, title) => {
  const { server, caller } = await serveWorkspace([]);
  await server.chats.createChat(crypto.randomUUID(), { title }, caller);
  expect((await server.chats.listChats({ search }, auth('ann'))).chats).toMatchObject([{ title }]);
});
