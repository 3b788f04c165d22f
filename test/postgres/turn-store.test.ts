// The contract of `TurnStore`, which is not public, on both of its implementations.
import { describe, expect, onTestFinished, test } from 'vitest';
import { toTurnStore } from '../../src/server/session-store';
import { stores } from '../support/agent';
import { until } from '../support/chat';
import { plainStore } from '../support/chat-requests';
import { emptyDatabase, randomFrom } from '../support/database';

const chat = { chatId: 'chat', context: {} };
const says = (text) => ({ role: 'user', content: [{ text }] });
const headerOf = (snapshotId, parentId?) => ({
  snapshotId,
  parentId,
  chatId: 'chat',
  createdAt: new Date(parentId ? 2000 : 1000).toISOString(),
  status: 'pending',
  record: { v: 1, owner: 'ann', agent: 'agent' },
});
const first = (state = { messages: [says('a'), says('b')] }) => ({ header: headerOf('one'), offset: 0, state });

/** Each gives the session stores of two instances. Saves to files are atomic only within one. */
const kinds = {
  'in memory': async () => Array(2).fill(stores.InMemorySessionStore()),
  'in files': async () => [stores.FileSessionStore()],
  'without announcements': async () => Array(2).fill(plainStore()),
  'on Postgres': async () => {
    const { openStore } = await emptyDatabase();
    return [openStore(), openStore()];
  },
};

describe.each(Object.entries(kinds))('a turn store %s', (_, open) => {
  async function opened() {
    const sessions = await open();
    const [store, other = store] = sessions.map((each) => toTurnStore(each, expect.unreachable));
    return { store, other, sessions: sessions[0] };
  }

  test('gives a head without content, for its own chat alone', async () => {
    const { store } = await opened();
    expect(await store.head(chat)).toBeUndefined();
    await store.create(chat, first());
    const head = await store.head(chat);
    expect(head).toMatchObject({ snapshotId: 'one', status: 'pending', record: { owner: 'ann' }, length: 2 });
    expect(head).not.toHaveProperty('state');
    expect(Date.parse(head.heartbeatAt)).toBeLessThanOrEqual(head.readAt + 1000);
    expect(await store.head({ ...chat, chatId: 'other' }, 'one')).toBeUndefined();
    expect([await store.findChatId('one', {}), await store.findChatId('x'.repeat(256), {})]).toEqual([
      'chat',
      undefined,
    ]);
  });

  test('lets one of two creators have an id, and gives its snapshot to both', async () => {
    const { store, other } = await opened();
    const heads = await Promise.all([
      store.create(chat, first({ messages: [says('a')] })),
      other.create(chat, first()),
    ]);
    expect(heads[0].length).toBe(heads[1].length);
  });

  test('shares the messages before an offset with the basis, which stays as it is', async () => {
    const { store, sessions } = await opened();
    const basis = await store.create(chat, first({ messages: [says('a'), says('b')], custom: 1 }));
    const next = { header: headerOf('two', 'one'), basis, offset: 1, state: { messages: [says('c')] } };
    const head = await store.create(chat, next);
    expect((await store.read(chat, head, 0)).state).toEqual({ messages: [says('a'), says('c')] });
    expect((await store.read(chat, basis, 1)).state).toEqual({ messages: [says('b')], custom: 1 });
    expect((await sessions.getSnapshot({ sessionId: 'chat' })).state.messages).toEqual([says('a'), says('c')]);
  });

  test('loses no update of two instances, and stores nothing of one that declines', async () => {
    const { store, other } = await opened();
    const known = await store.create(chat, first());
    const addMark = (head) => ({ ...head, updatedAt: `${head.updatedAt ?? ''}x` });
    await Promise.all([store, other, store, other].map((each) => each.update(chat, known, addMark)));
    const head = await store.update(chat, known, () => undefined, { offset: 0, state: { messages: [] } });
    expect(head).toMatchObject({ updatedAt: 'xxxx', length: 2 });
    expect(await store.update(chat, { ...known, snapshotId: 'missing' }, addMark)).toBeUndefined();
  });

  test('gives back what an array would, through any drafts', async () => {
    const { store, sessions } = await opened();
    const { below, pick } = randomFrom(1);
    let expected = { messages: [says('question')], custom: 'kept' };
    const known = await store.create(chat, first(expected));
    for (let round = 0; round < 40; round++) {
      const messages = Array.from({ length: below(4) }, () => says(pick(['question', 'a', 'b', '\0\ud800'])));
      const rest = pick([{}, { custom: pick(['a', 'b']).repeat(500) }, { artifacts: [{ name: pick(['a', 'b']) }] }]);
      const head = await store.update(chat, known, (same) => same, { offset: 1, state: { ...rest, messages } });
      expected = { ...expected, ...rest, messages: [says('question'), ...messages] };
      expect((await store.read(chat, head, 0)).state).toEqual(expected);
      expect((await sessions.getSnapshot({ snapshotId: 'one' })).state).toMatchObject(expected);
    }
  });

  test('reads a whole draft from a head that a later save has overtaken', async () => {
    const { store, other } = await opened();
    const stale = await store.create(chat, first());
    await other.update(chat, stale, (same) => same, { offset: 1, state: { messages: [says('c')] } });
    const { messages } = (await store.read(chat, stale, 0)).state;
    expect(messages).toBeOneOf([['a', 'b'].map(says), ['a', 'c'].map(says)]);
  });

  test("tells a watcher of another instance's writes", async () => {
    const { store, other } = await opened();
    const seen = [];
    const watching = new AbortController();
    onTestFinished(() => watching.abort());
    store.watch(chat, 'one', (head) => seen.push(head?.status), watching.signal);
    const known = await other.create(chat, first());
    await until(() => expect(seen).toContain('pending'));
    await other.update(chat, known, (head) => ({ ...head, status: 'completed' }));
    await until(() => expect(seen).toContain('completed'));
  });
});
