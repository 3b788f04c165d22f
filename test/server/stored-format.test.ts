import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { linesOf, stores, viaJson } from '../support/agent';
import { comparable } from '../support/chat';
import { expectReloadToMatch, expectValidPrompts } from '../support/chat-requests';
import { as, byHeader, openTab, serveChats } from '../support/chat-server';

const chats = JSON.parse(readFileSync(new URL('../fixtures/format-v1-chat-server.json', import.meta.url), 'utf8'));

async function opened(name, script) {
  const store = stores.InMemorySessionStore();
  for (const snapshot of viaJson(chats[name].snapshots)) {
    // Whatever this machine's date, the instance that ran a pending turn is long gone.
    const heartbeatAt = snapshot.heartbeatAt && new Date(0).toISOString();
    await store.saveSnapshot(snapshot.snapshotId, () => ({ ...snapshot, heartbeatAt }));
  }
  const server = await serveChats(script, { store, authenticate: byHeader });
  return { server, tab: await openTab(server, { id: chats[name].snapshots[0].sessionId }, as('ann')) };
}

describe.each(Object.keys(chats))('version 1 of a %s chat', (name) => {
  test('restores its screen, for its owner only', async () => {
    const { server, tab } = await opened(name, []);
    const [restored, screen] = [tab.messages, chats[name].screen].map(comparable);
    expect(restored.map(({ parts }) => parts)).toEqual(screen.map(({ parts }) => parts));
    // A later release may say more of a message, but nothing else.
    expect(restored).toMatchObject(viaJson(screen));
    await expect(openTab(server, tab, as('bob'))).rejects.toMatchObject({ status: 'PERMISSION_DENIED' });
  });

  test('goes on, and runs no tool again', async () => {
    const { server, tab } = await opened(name, ['Next.', 'Anew.']);
    await tab.say('more');
    expect(tab.answer).toBe('Next.');
    await expectReloadToMatch(server, tab, as('ann'));
    await tab.regenerate({ messageId: tab.messages.find(({ role }) => role === 'assistant').id });
    expect(tab.answer).toBe('Anew.');
    expect(server.ran()).toEqual([]);
    expectValidPrompts(server);
    await expectReloadToMatch(server, tab, as('ann'));
  });
});

test('a finished chat has its state and its signature', async () => {
  const { server, tab } = await opened('finished', ['Next.']);
  expect(await tab.via.loadChat(tab.id)).toMatchObject({ custom: { notes: ['a'] }, artifacts: [{ name: 'plan' }] });
  await tab.say('more');
  expect(server.prompts[0][1].content[0].metadata.signature).toBe('sig');
});

test('a failed chat can be retried, without its refused file', async () => {
  const { server, tab } = await opened('failed', [' done.']);
  await tab.sendMessage();
  expect(tab.answer).toBe('Half done.');
  expect(linesOf(server.prompts[0])[0]).toMatch(/^user: \[A file is left out.* \| look$/);
});

test('a waiting chat can be approved', async () => {
  const { server, tab } = await opened('waiting', ['Paid.']);
  await tab.decide(tab.cards[0], { approved: true });
  expect(server.ran()).toEqual(['pay']);
});
