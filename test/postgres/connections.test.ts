import { postgresStore } from 'genkit-chat-transport/postgres';
import { describe, expect, test } from 'vitest';
import { hold, request } from '../support/agent';
import { until } from '../support/chat';
import { untilStopped } from '../support/chat-server';
import { DATABASE_URL, emptyDatabase, observed } from '../support/database';
import { lastLineOf, serveOnPostgres } from '../support/listed-chats';

const heldBy = (pool) => pool.totalCount - pool.idleCount;

test('anything but a pool or a PGlite is refused', () => {
  expect(() => postgresStore('postgres://localhost/chats')).toThrow('pg.Pool or a PGlite');
});

test('while the database is down a turn fails as UNAVAILABLE, and afterwards it works', async () => {
  const { db, openStore, another } = await serveOnPostgres();
  const outage = { isOn: true };
  const failing = observed(db, () => outage.isOn && Promise.reject(new Error('connect ECONNREFUSED secret-host')));
  const { ann } = await another({ store: openStore(failing.db) });
  const error = await ann.via.listChats().catch((thrown) => thrown);
  expect(error.status).toBe('UNAVAILABLE');
  expect(error.message).not.toContain('secret-host');
  expect((await ann.newTab().say('hi')).error.message).toContain('UNAVAILABLE');
  outage.isOn = false;
  expect((await ann.newTab().say('hi')).answer).toBe('answer 1');
});

describe.runIf(DATABASE_URL)('a pool', () => {
  test('of one serves a turn, and hears its Stop from another instance', async () => {
    const point = untilStopped();
    const { ann, connect, openStore, another } = await serveOnPostgres([['half', point]]);
    const small = await another({ store: openStore(connect({ max: 1 })) });
    const tab = small.ann.newTab();
    const turn = tab.say('hi');
    await tab.shows('half');
    await ann.via.stop(tab.id);
    await turn;
    expect(tab.lastMessage.metadata.genkit.stopped).toBe(true);
  });

  test('of two is not used up by two stores that listen', async () => {
    const { connect, openStore } = await emptyDatabase();
    const pool = connect({ max: 2 });
    const stores = [openStore(pool), openStore(pool)];
    for (const store of stores) {
      store.onSnapshotStateChange('one', () => {});
    }
    expect(await stores[0].getSnapshot({ snapshotId: 'one' })).toBeUndefined();
  });

  test('may lose a connection in the very moment that it lends it', async () => {
    const { connect, openStore } = await emptyDatabase();
    const pool = connect();
    const store = openStore(pool);
    const emitted = [];
    pool.once('acquire', (client) => {
      emitted.push(Promise.resolve().then(() => client.emit('error', new Error('terminating connection'))));
    });
    await store.getSnapshot({ snapshotId: 'one' });
    await expect(emitted[0]).resolves.toBe(true);
  });

  test('lends one connection while many models and tools run, and has it back after close()', async () => {
    const pause = hold();
    const waiting = [];
    function wait() {
      waiting.push(pause);
      return pause();
    }
    const replies = { 'user: model': [wait, 'done'], 'user: tool': request('identity', {}) };
    const script = (prompt) => replies[lastLineOf(prompt)] ?? 'done';
    const { connect, openStore, another } = await serveOnPostgres(script, { agent: { beforeTool: wait } });
    const pool = connect({ max: 3 });
    const { ann, store } = await another({ store: openStore(pool) });
    const turns = Array.from({ length: 12 }, (_, index) => ann.newTab().say(index % 2 ? 'model' : 'tool'));
    await until(() => expect(waiting).toHaveLength(12));
    await until(() => expect(heldBy(pool)).toBe(1));
    pause.release();
    expect((await Promise.all(turns)).map((tab) => tab.answer)).toEqual(Array(12).fill('done'));

    await store.close();
    await until(() => expect(heldBy(pool)).toBe(0));
    expect((await pool.query('select 1 as one')).rows).toEqual([{ one: 1 }]);
  });
});

test.runIf(DATABASE_URL)(
  'a connection that a trailing statement opens after close() has an error listener while it is in use',
  async () => {
    const { connect, openStore } = await emptyDatabase();
    const pool = connect();
    const store = openStore(pool);
    await store.close();
    const errorListeners = [];
    pool.on('connect', (client) => queueMicrotask(() => errorListeners.push(client.listenerCount('error'))));
    await store.getSnapshot({ sessionId: 'late' });
    expect([errorListeners, pool.listenerCount('acquire')]).toEqual([[1], 0]);
  },
);
