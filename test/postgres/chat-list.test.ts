import { describe, expect, test } from 'vitest';
import { hold, request } from '../support/agent';
import { as, byHeader, newTab, openTab, serveChats, untilStopped } from '../support/chat-server';
import { observed, rowCounts, TABLES } from '../support/database';
import { serveOnPostgres, textsOf, userOf } from '../support/listed-chats';

const titlesOf = async ({ via }) => (await via.listChats()).chats.map(({ title }) => title);
const NO_ROWS = Object.fromEntries(TABLES.map((table) => [table, 0]));

describe('listChats', () => {
  test("gives the user's own chats, latest turn first, also to server code", async () => {
    const { ann, bob, chats } = await serveOnPostgres();
    const first = await ann.newTab().say('first');
    await ann.newTab().say('second');
    await bob.newTab().say('not hers');
    expect(await titlesOf(ann)).toEqual(['second', 'first']);
    await first.say('again');
    expect(await titlesOf(ann)).toEqual(['first', 'second']);
    const list = await chats.listChats({}, { auth: { userId: 'ann' } });
    expect(list).toEqual(await ann.via.listChats());
    expect(new Date(list.chats[0].updatedAt).toISOString()).toBe(list.chats[0].updatedAt);
  });

  test('has a chat from its first moment, even if the instance gets no further than storing it', async () => {
    const pause = hold();
    const { ann, openStore, another } = await serveOnPostgres([[pause, 'done']]);
    const dying = await another({ store: { ...openStore(), recordChat: pause } });
    const turn = dying.ann.newTab().say('hello');
    await pause.reached;
    expect(await titlesOf(ann)).toEqual(['hello']);
    pause.release();
    await turn;
  });

  /** Three chats share each time, and the times are a microsecond apart. */
  async function serveMany(count) {
    const server = await serveOnPostgres();
    await server.ann.via.listChats();
    await server.db.query(
      `insert into genkit_chat_chats (id, owner, agent, title, updated_at)
      select n, 'ann', 'agent', n, timestamptz '2020-01-01' + n / 3 * interval '1 microsecond' from generate_series(1, ${count}) as n`,
    );
    return server;
  }

  test('pages through equal times with no gap or repeat, while chats come and go', async () => {
    const { ann, store } = await serveMany(20);
    const ids = [];
    let cursor;
    do {
      const page = await ann.via.listChats({ cursor, limit: 4 });
      ids.push(...page.chats.map(({ id }) => Number(id)));
      cursor = page.nextCursor;
      await store.deleteChat(page.chats.at(-1).id);
      await ann.newTab().say('new');
    } while (cursor);
    expect(ids).toEqual(Array.from({ length: 20 }, (_, index) => 20 - index));
  });

  test('gives 50 by default and 200 at most, and reads a late page from the index', async () => {
    const { ann, db, openStore } = await serveMany(5000);
    expect((await ann.via.listChats()).chats).toHaveLength(50);
    const { chats, nextCursor } = await ann.via.listChats({ limit: 1000 });
    expect(chats).toHaveLength(200);

    await db.query('analyze genkit_chat_chats');
    const spy = observed(db);
    await openStore(spy.db).listChats({ owner: 'ann', cursor: nextCursor, limit: 50 });
    const { sql, values } = spy.sent.at(-1);
    const plan = JSON.stringify((await db.query(`explain ${sql}`, values)).rows);
    expect(plan).toMatch(/Index Cond: [^"]*updated_at/);
    expect(plan).not.toContain('Sort');
  });

  test('refuses a bad limit or cursor', async () => {
    const { ann } = await serveOnPostgres();
    for (const page of [{ limit: 0 }, { limit: 1.5 }, { cursor: 'x' }, { cursor: `1-${'9'.repeat(30)}` }]) {
      await expect(ann.via.listChats(page)).rejects.toMatchObject({ status: 'INVALID_ARGUMENT' });
    }
  });

  test('gives back an unusual chat id as it was', async () => {
    const server = await serveOnPostgres();
    const id = '\ufeff"a\\b" 100% é';
    await newTab(server, { ...as('ann'), sessionId: () => id }).say('hi');
    expect((await server.ann.via.listChats()).chats).toMatchObject([{ id }]);
  });
});

describe('a title', () => {
  const files = [{ type: 'file', mediaType: 'image/png', url: 'data:image/png;base64,AA==', filename: 'cat.png' }];

  test.each([
    ['is one line', { text: '  Plan\n\ta \0 trip ' }, 'Plan a trip'],
    ['is cut at 80', { text: 'a'.repeat(500) }, 'a'.repeat(80)],
    ['is not cut inside an emoji', { text: `${'a'.repeat(77)}👩‍👧` }, 'a'.repeat(77)],
    ["is a lone file's name", { files }, 'cat.png'],
    ['is the text beside a file', { text: 'Look', files }, 'Look'],
    ['is never blank', { files: [{ ...files[0], filename: undefined }] }, 'Untitled'],
  ])('%s', async (_, message, title) => {
    const { ann } = await serveOnPostgres();
    await ann.newTab().sendMessage(message);
    expect(await titlesOf(ann)).toEqual([title]);
  });

  test('follows an edit of the first question, until the chat is renamed', async () => {
    const { ann } = await serveOnPostgres();
    const tab = await ann.newTab().say('first');
    await tab.sendMessage({ text: 'edited', messageId: tab.messages[0].id });
    expect(await titlesOf(ann)).toEqual(['edited']);
    await ann.via.renameChat(tab.id, ' My\nchat ');
    await tab.sendMessage({ text: 'edited again', messageId: tab.messages[0].id });
    expect(await titlesOf(ann)).toEqual(['My chat']);
  });

  test('may have 200 characters, and renaming keeps the order', async () => {
    const { ann, chats } = await serveOnPostgres();
    const { id } = await ann.newTab().say('first');
    await ann.newTab().say('second');
    await chats.renameChat(id, '😀'.repeat(200), { auth: { userId: 'ann' } });
    for (const title of ['', ' \n', 'a'.repeat(201)]) {
      await expect(ann.via.renameChat(id, title)).rejects.toMatchObject({ status: 'INVALID_ARGUMENT' });
    }
    await expect(ann.via.renameChat(crypto.randomUUID(), 'title')).rejects.toMatchObject({ status: 'NOT_FOUND' });
    expect(await titlesOf(ann)).toEqual(['second', '😀'.repeat(200)]);
  });
});

describe('deleteChat', () => {
  test('removes every row of the chat and no other, and may be done twice', async () => {
    const { ann, db, chats } = await serveOnPostgres();
    const [gone, kept] = [await ann.newTab().say('same', 'more'), await ann.newTab().say('same')];
    await gone.regenerate();
    await ann.via.deleteChat(gone.id);
    await ann.via.deleteChat(gone.id);
    expect(textsOf(await ann.openTab(kept))).toEqual(['same', 'answer 3']);
    await chats.deleteChat(kept.id, { auth: { userId: 'ann' } });
    expect(await rowCounts(db)).toEqual(NO_ROWS);
  });

  test('stops a turn on another instance, and the one that waits behind it', async () => {
    const point = untilStopped();
    const { ann, db, another } = await serveOnPostgres((prompt) => (prompt.length === 1 ? 'hello' : ['half', point]));
    const tab = await ann.newTab().say('hi');
    const running = tab.say('first');
    await tab.shows('half');
    const other = await another();
    const accepted = hold();
    const fetch = (url, init) =>
      globalThis.fetch(url, init).finally(() => url.endsWith('/agent') && accepted.release());
    const waiting = (await openTab(other, tab, { ...as('ann'), fetch })).say('second');
    await accepted();
    await other.ann.via.deleteChat(tab.id);
    await Promise.all([running, waiting]);
    expect(point.isStopped).toBe(true);
    expect(await rowCounts(db)).toEqual(NO_ROWS);
  });

  test("removes a sub-agent's session, which nobody can open as a chat", async () => {
    const runClerk = async () =>
      (await clerk.run({ message: { role: 'user', content: [{ text: 'a' }] } }, { init: {} })).result;
    const moreTools = (ai) => [
      ai.defineTool({ name: 'delegate', description: '' }, async () => (await runClerk()).sessionId),
    ];
    const { ai, model, chats, ann, db } = await serveOnPostgres([request('delegate', {}), 'Found.', 'Done.'], {
      agent: { moreTools },
    });
    const clerk = ai.defineAgent({ name: 'clerk', model, store: chats.store, use: chats.middleware() });
    const tab = await ann.newTab().say('hi');
    await expect(ann.via.loadChat(tab.cards[0].output)).rejects.toMatchObject({ status: 'PERMISSION_DENIED' });
    expect(await titlesOf(ann)).toEqual(['hi']);
    await ann.via.deleteChat(tab.id);
    expect(await rowCounts(db)).toEqual(NO_ROWS);
  });

  test('is not undone by a tool that ends later', async () => {
    const pause = hold();
    const turns = [];
    const options = { agent: { beforeTool: pause }, waitUntil: (turn) => turns.push(turn) };
    const { ann, db, openStore } = await serveOnPostgres([request('note', { text: 'late' }), 'done'], options);
    const tab = ann.newTab();
    const turn = tab.say('hi');
    await pause.reached;
    await openStore().deleteChat(tab.id);
    pause.release();
    await Promise.all([turn, ...turns]);
    expect(await rowCounts(db)).toEqual(NO_ROWS);
  });

  test.each(['its own', 'a wrapped'])(
    'is not undone by a turn that had just read the chat from %s store',
    async (kind) => {
      const { ann, db, openStore, another } = await serveOnPostgres();
      const chat = await ann.newTab().say('secret');
      const pause = hold();
      const isBegin = (sql) => sql.includes('insert into genkit_chat_snapshots');
      const store = openStore(kind === 'its own' ? observed(db, (sql) => isBegin(sql) && pause()).db : undefined);
      const saveSnapshot = (...args) => pause().then(() => store.saveSnapshot(...args));
      const tab = await (await another({ store: kind === 'its own' ? store : { ...store, saveSnapshot } })).ann.openTab(
        chat,
      );
      const turn = tab.say('more');
      await pause.reached;
      await ann.via.deleteChat(chat.id);
      pause.release();
      await turn;
      expect(tab.error.message).toContain('deleted');
      expect(await rowCounts(db)).toEqual(NO_ROWS);
    },
  );

  test('leaves an open tab nothing to send, regenerate or approve', async () => {
    const { ann, prompts, runs } = await serveOnPostgres(['one', request('pay', { sum: 1 })]);
    const chat = await ann.newTab().say('secret', 'pay');
    const [redoing, approving] = [await ann.openTab(chat), await ann.openTab(chat)];
    await ann.via.deleteChat(chat.id);
    await redoing.regenerate();
    await approving.decide(approving.cards[0], { approved: true });
    await chat.say('hello');
    const errors = [redoing, approving, chat].map(({ error }) => error.message);
    expect(errors).toEqual(Array(3).fill('NOT_FOUND: The chat has been deleted.'));
    expect([runs, prompts.length, await titlesOf(ann)]).toEqual([[], 2, []]);
  });

  test('remembers the id and nothing else, whatever is written to it afterwards', async () => {
    const { ann, db, store, agent } = await serveOnPostgres();
    const { id } = await ann.newTab().say('hers');
    await ann.via.renameChat(id, 'Old name');
    await ann.via.deleteChat(id);
    await store.deleteChat(id);
    await store.recordChat({ id, owner: 'ann', agent: 'agent', title: 'hers' });
    await store.renameChat(id, 'New name');
    await store.files.put(id, 'file', { bytes: new Uint8Array(1), mediaType: 'image/png' });
    await store.files.deleteAll(id);
    const deleted = { status: 'NOT_FOUND' };
    await expect(store.saveSnapshot(undefined, () => ({ sessionId: id }))).rejects.toMatchObject(deleted);
    const running = agent.run({ message: { role: 'user', content: [{ text: 'hi' }] } }, { init: { sessionId: id } });
    expect(
      await running.then(
        ({ result }) => result.error,
        (error) => error,
      ),
    ).toMatchObject(deleted);

    const { rows } = await db.query(
      'select id, owner, agent, title, name, metadata::text, updated_at::text from genkit_chat_chats',
    );
    const blank = { owner: null, agent: null, title: null, name: null, metadata: '{}', updated_at: 'infinity' };
    expect([rows, await rowCounts(db)]).toEqual([[{ id, ...blank }], NO_ROWS]);
  });

  test('of an id that was never used remembers nothing', async () => {
    const { ann, store } = await serveOnPostgres();
    const tab = ann.newTab();
    await ann.via.deleteChat(tab.id);
    await store.deleteChat(tab.id);
    expect((await tab.say('hi')).error).toBeUndefined();
  });
});

describe('refusals', () => {
  const id = crypto.randomUUID();
  const attemptsOf = ({ via }) => [via.listChats(), via.renameChat(id, 'title'), via.deleteChat(id)];
  const errorsOf = async (attempts) => (await Promise.allSettled(attempts)).map(({ reason }) => reason);

  test('another user can neither rename nor delete', async () => {
    const { ann, bob, chats } = await serveOnPostgres();
    const { id } = await ann.newTab().say('hers');
    const attempts = [
      bob.via.renameChat(id, 'x'),
      bob.via.deleteChat(id),
      chats.deleteChat(id, { auth: { userId: 'bob' } }),
    ];
    for (const error of await errorsOf(attempts)) {
      expect(error.status).toBe('PERMISSION_DENIED');
    }
    await expect(chats.listChats({}, { auth: null })).rejects.toMatchObject({ status: 'UNAUTHENTICATED' });
    expect(await titlesOf(ann)).toEqual(['hers']);
  });

  test('without authenticate, the error names the option', async () => {
    const { ann } = await serveOnPostgres(undefined, { authenticate: undefined });
    for (const error of await errorsOf(attemptsOf(ann))) {
      expect(error).toMatchObject({ status: 'FAILED_PRECONDITION', message: expect.stringContaining('authenticate') });
    }
  });

  test('on another store, the error names postgresStore', async () => {
    const ann = userOf(await serveChats([], { authenticate: byHeader }), 'ann');
    for (const error of await errorsOf([...attemptsOf(ann), ann.via.switchVersion(id, 'message', 0)])) {
      expect(error).toMatchObject({ status: 'UNIMPLEMENTED', message: expect.stringContaining('postgresStore') });
    }
  });
});
