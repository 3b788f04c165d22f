import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { viaJson } from '../support/agent';
import { until } from '../support/chat';
import { emptyDatabase, observed, randomFrom, rowCounts } from '../support/database';

const says = (text) => ({ role: 'user', content: [{ text }] });
const historyOf = (length) => Array.from({ length }, (_, index) => says(`${index} ${'word '.repeat(40)}`));
const snapshotOf = (state, fields?) => ({ sessionId: 'chat', createdAt: '2026-01-01T00:00:00Z', state, ...fields });
const put = (store, id, state, fields?) => store.saveSnapshot(id, () => snapshotOf(state, fields));

describe('saving', () => {
  test('loses no change when two instances save one snapshot at once', async () => {
    const { openStore } = await emptyDatabase();
    const stores = [openStore(), openStore()];
    const addOne = (current) => snapshotOf({ custom: (current?.state.custom ?? 0) + 1 });
    await Promise.all(Array.from({ length: 30 }, (_, index) => stores[index % 2].saveSnapshot('one', addOne)));
    expect((await stores[0].getSnapshot({ snapshotId: 'one' })).state.custom).toBe(30);
  });

  test('stores nothing when the mutator declines or throws', async () => {
    const { db, openStore } = await emptyDatabase();
    const store = openStore();
    const mistake = new Error('mistake');
    expect(await store.saveSnapshot('one', () => null)).toBeNull();
    const throwing = store.saveSnapshot('one', () => {
      throw mistake;
    });
    await expect(throwing).rejects.toBe(mistake);
    expect(await rowCounts(db)).toMatchObject({ chats: 0, snapshots: 0 });
  });

  test('makes up an id where there is none', async () => {
    const store = (await emptyDatabase()).openStore();
    const snapshotId = await put(store, undefined, { custom: 1 });
    expect(await store.getSnapshot({ sessionId: 'chat' })).toMatchObject({ snapshotId });
  });

  test('takes the snapshot made last as the latest, whatever the clocks say', async () => {
    const store = (await emptyDatabase()).openStore();
    await put(store, 'first', {}, { createdAt: '2030-01-01T00:00:00Z' });
    await put(store, 'second', {}, { parentId: 'first' });
    await put(store, 'first', { custom: 'changed' });
    expect(await store.getSnapshot({ sessionId: 'chat' })).toMatchObject({ snapshotId: 'second' });
  });

  test('refuses a lookup with both ids or neither', async () => {
    const store = (await emptyDatabase()).openStore();
    await expect(store.getSnapshot({})).rejects.toMatchObject({ status: 'INVALID_ARGUMENT' });
    await expect(store.getSnapshot({ snapshotId: 'a', sessionId: 'b' })).rejects.toThrow('either');
  });
});

describe('any JSON', () => {
  const texts = ['\0', '\ud800', '\udc00\ud800', '\ufeffa', '\\u0000', `'); drop table x; --`, '{"a",NULL}\\', '👩‍👧'];

  test('comes back as it went in, also as an id', async () => {
    const store = (await emptyDatabase()).openStore();
    for (const text of texts) {
      const state = { z: text, [text]: text.repeat(500), messages: [says(text)], artifacts: [{ b: 1, a: text }] };
      const snapshot = { status: 'completed', snapshotId: text, sessionId: text, state, extra: { b: 1, a: text } };
      await store.saveSnapshot(text, () => snapshot);
      expect(JSON.stringify(await store.getSnapshot({ sessionId: text }))).toBe(JSON.stringify(snapshot));
    }
  });

  test.each([
    ['no state', undefined],
    ['a null state', null],
    ['empty lists', { messages: [], artifacts: [] }],
    ['lists that are no lists', { messages: null, artifacts: { 0: 'a' } }],
    ['fields named as our own', { fields: [{ name: 'a', list: 'b' }], custom: { single: 1 } }],
    ['a key named __proto__', JSON.parse('{"__proto__":{"a":1},"custom":{"__proto__":2}}')],
    ['the same message twice', { messages: [says('a'), says('a')], artifacts: [says('a')] }],
    ['what JSON leaves out', { custom: undefined, method() {}, messages: [undefined], when: new Date(0) }],
    ['extreme numbers', { custom: [1e308, 5e-324, 2 ** 53] }],
  ])('keeps %s', async (_, state) => {
    const store = (await emptyDatabase()).openStore();
    await put(store, 'one', state);
    expect(JSON.stringify((await store.getSnapshot({ snapshotId: 'one' })).state)).toBe(JSON.stringify(state));
  });
});

describe('storage', () => {
  test('holds each message, artifact and unchanged state once', async () => {
    const { db, openStore } = await emptyDatabase();
    const store = openStore();
    for (let turn = 1; turn <= 20; turn++) {
      const state = { messages: historyOf(turn), artifacts: [{ name: 'plan' }], custom: 'large '.repeat(200) };
      await put(store, `turn ${turn}`, state, { parentId: `turn ${turn - 1}` });
    }
    expect(await rowCounts(db)).toMatchObject({ items: 22, links: 22 });
  });

  test('keeps only the last draft of an answer', async () => {
    const { db, openStore } = await emptyDatabase();
    const store = openStore();
    for (let length = 1; length <= 10; length++) {
      await put(store, 'one', { messages: [says('question'), says('a'.repeat(length))] });
    }
    expect(await rowCounts(db)).toMatchObject({ items: 2, links: 2 });
  });

  test('keeps a draft that an older snapshot took over under the id that its mutator gave', async () => {
    const store = (await emptyDatabase()).openStore();
    const draft = { messages: [says('draft')] };
    await put(store, 'old', {});
    await put(store, 'new', draft);
    await put(store, undefined, draft, { snapshotId: 'old', parentId: 'new' });
    await put(store, 'new', { messages: [says('final')] });
    expect((await store.getSnapshot({ snapshotId: 'old' })).state).toEqual(draft);
  });

  test.each([1, 2, 3])('gives back what a Map would, through any saves and deletes (seed %i)', async (seed) => {
    const store = (await emptyDatabase()).openStore();
    const { below, pick } = randomFrom(seed);
    const expected = new Map();
    const someMessages = () => Array.from({ length: below(3) }, () => says(pick(['a', 'b', 'c', 'd', 'e', 'f'])));
    const sessionIds = ['chat', 'other chat'];
    const recentId = () => pick([...expected.keys()].slice(-3));

    for (let step = 0; step < 80; step++) {
      const snapshotId = (below(3) > 0 && recentId()) || `snapshot ${step}`;
      const source = expected.get(recentId());
      const sessionId = sessionIds[below(8) > 0 ? 0 : 1];
      const messages = [...(source?.state.messages.slice(0, below(5)) ?? []), ...someMessages()];
      const state = { messages, artifacts: someMessages(), custom: pick(['x', 'y', 'z']).repeat(pick([1, 500])) };
      const snapshot = snapshotOf(state, { snapshotId, sessionId, parentId: recentId() });
      await store.saveSnapshot(pick([snapshotId, snapshotId, undefined]), () => snapshot);
      expected.set(snapshotId, viaJson(snapshot));

      if (below(20) === 0) {
        await store.deleteChat(sessionId);
        sessionIds[sessionIds.indexOf(sessionId)] = `chat ${step}`;
        for (const gone of [...expected.values()].filter((each) => each.sessionId === sessionId)) {
          expected.delete(gone.snapshotId);
          expect(await store.getSnapshot({ snapshotId: gone.snapshotId })).toBeUndefined();
        }
      }
      for (const id of [...expected.keys()].slice(step === 79 ? 0 : -4)) {
        expect(await store.getSnapshot({ snapshotId: id })).toEqual(expected.get(id));
      }
    }
  });

  async function costsAt(length) {
    const database = await emptyDatabase();
    const { db, sent } = observed(database.db);
    const store = database.openStore(db);
    await put(store, 'before', { messages: historyOf(length) });
    sent.length = 0;
    await put(store, 'next', { messages: historyOf(length + 1) }, { parentId: 'before' });
    await put(store, 'next', { messages: historyOf(length + 2) }, { parentId: 'before' });
    const saves = sent.splice(0).map(({ sql, values }) => [sql, values]);
    await store.getSnapshot({ sessionId: 'chat' });
    await database.drop();
    return { saveBytes: JSON.stringify(saves).length, saveStatements: saves.length, readStatements: sent.length };
  }

  test('a late turn costs the bytes and statements of an early one', async () => {
    const early = await costsAt(20);
    const late = await costsAt(2000);
    expect(late.saveBytes).toBeLessThan(early.saveBytes * 1.05);
    expect(late.saveStatements).toBe(early.saveStatements);
    expect([early.readStatements, late.readStatements]).toEqual([2, 2]);
  });

  test('says so when rows are missing, and gives no shorter chat', async () => {
    const { db, openStore } = await emptyDatabase();
    const store = openStore();
    await put(store, 'one', { messages: [says('first'), says('second')] });
    await db.query(`delete from genkit_chat_items where json like '%first%'`);
    await expect(store.getSnapshot({ snapshotId: 'one' })).rejects.toMatchObject({ status: 'DATA_LOSS' });
  });
});

describe('onSnapshotStateChange', () => {
  function watch(store, snapshotId) {
    const seen = [];
    const stop = store.onSnapshotStateChange(snapshotId, ({ status }) => seen.push(status));
    return { seen, stop };
  }

  test("tells of another instance's save, until it is stopped", async () => {
    const { openStore } = await emptyDatabase();
    const [here, there] = [openStore(), openStore()];
    await put(there, 'one', {}, { status: 'pending' });
    const [leaving, staying] = [watch(here, 'one'), watch(here, 'one')];
    await put(there, 'one', {}, { status: 'failed' });
    await until(() => expect(leaving.seen).toContain('failed'));
    leaving.stop();
    await put(there, 'one', {}, { status: 'completed' });
    await until(() => expect(staying.seen).toContain('completed'));
    expect(leaving.seen).not.toContain('completed');
  });

  test('tells of a snapshot that is made later, and of nothing before', async () => {
    const { openStore } = await emptyDatabase();
    const { seen } = watch(openStore(), 'one');
    await put(openStore(), 'one', {}, { status: 'completed' });
    await until(() => expect(seen).toEqual(['completed']));
  });

  test('reports a turn as aborted when its chat was deleted in its first moment', async () => {
    const { openStore } = await emptyDatabase();
    const here = openStore();
    await put(here, 'one', {}, { status: 'pending' });
    await openStore().deleteChat('chat');
    const { seen } = watch(here, 'one');
    await until(() => expect(seen).toEqual(['aborted']));
  });

  test('a listener that throws fails neither the save nor other listeners', async () => {
    const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => logged.mockRestore());
    const store = (await emptyDatabase()).openStore();
    store.onSnapshotStateChange('one', () => JSON.parse('{'));
    const { seen } = watch(store, 'one');
    expect(await put(store, 'one', {}, { status: 'completed' })).toBe('one');
    expect(seen).toContain('completed');
    expect(logged.mock.calls.flat()).toContainEqual(expect.any(SyntaxError));
  });
});
