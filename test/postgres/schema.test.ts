import { describe, expect, test } from 'vitest';
import { linesOf, serveAgent, stores } from '../support/agent';
import { chatWith, expectRestoreToEqualScreen } from '../support/chat';
import { picture } from '../support/chat-requests';
import { as, byHeader, newTab, serveChats } from '../support/chat-server';
import { DATABASE_URL, emptyDatabase, loadDump } from '../support/database';
import { numbered, serveOnPostgres, textsOf, userOf } from '../support/listed-chats';

test('instances that start together make the tables once, in the schema on the search path', async () => {
  const { db, schema, openStore } = await emptyDatabase();
  await Promise.all(Array.from({ length: 6 }, () => openStore().getSnapshot({ sessionId: 'chat' })));
  expect((await db.query(`select version from ${schema}.genkit_chat_schema`)).rows).toEqual([{ version: 4 }]);
  const { rows } = await db.query('select tablename from pg_tables where schemaname = $1', [schema]);
  expect(rows.filter(({ tablename }) => !tablename.startsWith('genkit_chat_'))).toEqual([]);
});

test('a newer schema is refused', async () => {
  const { db, openStore } = await emptyDatabase();
  await openStore().getSnapshot({ sessionId: 'chat' });
  await db.query('insert into genkit_chat_schema values (99)');
  const saving = openStore().saveSnapshot('one', () => ({ sessionId: 'chat' }));
  await expect(saving).rejects.toMatchObject({ status: 'FAILED_PRECONDITION' });
  await expect(saving).rejects.toThrow('Upgrade genkit-chat-transport');
});

test('a migration that fails leaves no tables, and the next use tries again', async () => {
  const { db, openStore } = await emptyDatabase();
  const store = openStore();
  await db.query('create table genkit_chat_items ()');
  await expect(store.getSnapshot({ sessionId: 'chat' })).rejects.toThrow('42P07');
  await db.query('drop table genkit_chat_items');
  expect(await store.getSnapshot({ sessionId: 'chat' })).toBeUndefined();
});

test("no table is open to Supabase's two roles, and every one is to any other role that was granted it", async () => {
  const { db, schema, ann } = await serveOnPostgres();
  await ann.newTab().say('private');
  const { rows: tables } = await db.query('select tablename, rowsecurity from pg_tables where schemaname = $1', [
    schema,
  ]);
  expect(tables.filter(({ rowsecurity }) => !rowsecurity)).toEqual([]);
  async function runAs(role, statement) {
    await db.query(`do $$ begin create role ${role}; exception when duplicate_object or unique_violation then end $$`);
    await db.query(`grant usage on schema ${schema} to ${role}`);
    await db.query(`grant all on all tables in schema ${schema} to ${role}`);
    const script = `set local role ${role}; ${statement}`;
    return (await (db.exec ? db.exec(script) : db.query(script))).at(-1).rows;
  }
  for (const role of ['anon', 'authenticated']) {
    expect(await runAs(role, 'select * from genkit_chat_items')).toEqual([]);
    expect(await runAs(role, 'delete from genkit_chat_chats returning id')).toEqual([]);
    await expect(runAs(role, "insert into genkit_chat_chats (id) values ('x')")).rejects.toThrow('row-level security');
  }
  expect(await runAs('chat_reports', 'select title from genkit_chat_chats')).toEqual([{ title: 'private' }]);
});

test.runIf(DATABASE_URL)('a role with only row privileges has a whole chat, once the tables are migrated', async () => {
  const { db, schema, connect, openStore } = await emptyDatabase();
  await openStore().getSnapshot({ sessionId: 'makes the tables' });
  await db.query('do $$ begin create role chat_rows; exception when duplicate_object or unique_violation then end $$');
  await db.query(`grant usage on schema ${schema} to chat_rows`);
  await db.query(`grant select, insert, update, delete on all tables in schema ${schema} to chat_rows`);
  const store = openStore(connect({ options: `-c search_path=${schema} -c role=chat_rows` }));
  const server = await serveChats(['a1'], { store, files: store.files, authenticate: byHeader });
  const tab = newTab(server, as('ann'));
  await tab.sendMessage({ text: 'q1', files: [picture] });
  await tab.via.deleteChat(tab.id);
  expect([tab.answer, server.errors]).toEqual(['a1', []]);
});

describe.each(['schema-v1.sql', 'schema-v1-additions.sql'])('the dump %s', (name) => {
  const chat = { id: '0b5e7a52-3c1d-4f6e-9a80-5d2c7e41f3b9' };

  async function serveDump() {
    const server = await serveOnPostgres();
    await loadDump(server.db, name);
    return server;
  }

  test('opens whole', async () => {
    const { ann, bob } = await serveDump();
    expect((await ann.via.listChats()).chats).toMatchObject([{ id: chat.id, title: 'Trip to Oslo', agent: 'agent' }]);
    const tab = await ann.openTab(chat);
    expect(textsOf(tab)).toEqual(['Plan a trip', 'Go by train.', 'Book it', 'That is 40.']);
    expect(tab.messages[1].metadata.genkit.version).toEqual({ index: 1, count: 2 });
    expect(tab.cards.at(-1).state).toBe('approval-requested');
    expect(await ann.via.loadChat(chat.id)).toMatchObject({
      custom: { notes: ['train'] },
      artifacts: [{ name: 'plan', parts: [{ text: 'Day one' }] }],
    });
    await expect(bob.via.loadChat(chat.id)).rejects.toMatchObject({ status: 'PERMISSION_DENIED' });
  });

  test('goes on: its approval, its other version and a new chat', async () => {
    const server = await serveDump();
    const { ann } = server;
    const tab = await ann.openTab(chat);
    await tab.decide(tab.cards.at(-1), { approved: true });
    expect(server.runs).toEqual([{ name: 'pay', input: { sum: 40 } }]);
    await expectRestoreToEqualScreen(server, tab, { needsApproval: ['pay'], ...as('ann') });
    expect(textsOf(await ann.via.switchVersion(chat.id, tab.messages[1].id, 0))).toEqual(['Plan a trip', 'Go by air.']);
    await ann.newTab().say('Another');
    expect((await ann.via.listChats()).chats).toHaveLength(2);
  });
});

test.each(['schema-v1.sql', 'schema-v1-additions.sql', 'schema-v4.sql'])(
  'the dump %s migrates to the columns and indexes that a new database gets',
  async (name) => {
    async function layoutAfter(prepare) {
      const { db, schema, openStore, drop } = await emptyDatabase();
      await prepare(db);
      await openStore().getSnapshot({ sessionId: 'chat' });
      const { rows } = await db.query(
        `select concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default) as line
        from information_schema.columns where table_schema::text = $1
        union select replace(indexdef, $1, '') from pg_indexes where schemaname::text = $1 order by line`,
        [schema],
      );
      await drop();
      return rows;
    }
    expect(await layoutAfter((db) => loadDump(db, name))).toEqual(await layoutAfter(() => {}));
  },
);

describe('moving chats over', () => {
  /** Oldest first, since the snapshot that is saved last is the latest. */
  async function copyChat(from, to, sessionId) {
    const snapshots = [await from.getSnapshot({ sessionId })];
    while (snapshots[0].parentId) {
      snapshots.unshift(await from.getSnapshot({ snapshotId: snapshots[0].parentId }));
    }
    for (const snapshot of snapshots) {
      await to.saveSnapshot(snapshot.snapshotId, () => snapshot);
    }
    return snapshots.at(-1);
  }

  test("from Genkit's own route: a chat opens the same once it has an owner", async () => {
    const from = stores.FileSessionStore();
    const old = await chatWith(await serveAgent(['one', 'two'], { store: from })).say('first', 'second');
    const { ann, store, prompts } = await serveOnPostgres();
    await copyChat(from, store, old.id);
    await expect(ann.openTab(old)).rejects.toThrow('recordChat');
    await store.recordChat({ id: old.id, owner: 'ann', agent: 'agent', title: 'first' });
    const tab = await ann.openTab(old);
    expect(tab.messages).toMatchObject(old.messages.map(({ id }) => ({ id })));
    await tab.say('third');
    expect(linesOf(prompts[0])).toEqual(['user: first', 'model: one', 'user: second', 'model: two', 'user: third']);
    expect((await ann.via.listChats()).chats).toMatchObject([{ id: old.id, title: 'first' }]);
  });

  test('from a chat server: a chat is listed for its owner at once, with its own time', async () => {
    const before = await serveChats(numbered(), { authenticate: byHeader });
    const old = await userOf(before, 'ann').newTab().say('first', 'second');
    const { ann, store } = await serveOnPostgres();
    const { createdAt } = await copyChat(before.store, store, old.id);
    expect((await ann.via.listChats()).chats).toEqual([
      { id: old.id, title: 'first', agent: 'agent', updatedAt: createdAt, status: 'idle', metadata: {} },
    ]);
  });
});
