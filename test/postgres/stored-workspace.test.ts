// What release 0.4 has stored: its tables, and what a page left in `storage`.
import { readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { linesOf } from '../support/agent';
import { MemoryStorage } from '../support/chat';
import { expectReloadToMatch } from '../support/chat-requests';
import { as, openTab } from '../support/chat-server';
import { emptyDatabase, loadDump } from '../support/database';
import { openHook } from '../support/hook-page';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';

const { chats, deletedId, outbox } = JSON.parse(
  readFileSync(new URL('../fixtures/format-v1-workspace.json', import.meta.url), 'utf8'),
);

async function serveDump(options?) {
  const database = await emptyDatabase();
  await loadDump(database.db, 'schema-v4.sql');
  return serveWithDatabase(() => 'Next.', { hasFiles: true, needsApproval: ['forecast'], ...options }, database);
}

describe.each(Object.entries(chats))('the chat "%s"', (_, { id, loaded, nextPrompt }) => {
  test('opens whole', async () => {
    const server = await serveDump();
    expect(await server.chats.loadChat(id, { agent: server.agent, ...auth('ann') })).toMatchObject(loaded);
  });

  test('gives the model what it gave then, and runs no tool again', async () => {
    const server = await serveDump();
    await (await openTab(server, { id }, as('ann'))).say('more');
    expect([server.prompts.map(linesOf), server.ran()]).toEqual([[nextPrompt], []]);
  });
});

test('a call that waits for approval runs with the body of its question', async () => {
  const bodies = [];
  const server = await serveDump({ agent: { beforeTool: (_name, _input, { context }) => bodies.push(context.body) } });
  const tab = await openTab(server, chats.waiting, as('ann'));
  await tab.decide(tab.cards.at(-1), { approved: true });
  expect([server.runs, bodies]).toEqual([[{ name: 'forecast', input: { city: 'Bergen' } }], [{ units: 'metric' }]]);
  await expectReloadToMatch(server, tab, as('ann'));
});

test('a written file is served, and the other version is there', async () => {
  const tab = await openTab(await serveDump(), chats.written, as('ann'));
  expect(await (await tab.via.fetchFile(tab.lastMessage.parts.find(({ type }) => type === 'file'))).text()).toBe('a,1');
  const { messages } = await tab.via.switchVersion(tab.id, tab.lastMessage.id, 0);
  expect(messages.at(-1).parts.at(-1).text).toBe('Old.');
});

test('a deleted chat stays deleted', async () => {
  const server = await serveDump();
  const sending = server.chats.send(deletedId, { text: 'Back?' }, { agent: server.agent, ...auth('ann') });
  await expect(sending).rejects.toMatchObject({ status: 'NOT_FOUND' });
});

test("an outbox is its user's alone, and goes on retry()", async () => {
  const server = await serveDump();
  const items = outbox.storage.map(([key, value]) => [key.replace('/agent', server.url), value]);
  // Entries expire after a day.
  const { entries } = JSON.parse(items.find(([key]) => key.startsWith('genkit-chat-outbox'))[1]);
  vi.useFakeTimers({ toFake: ['Date'], now: entries[0].at, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());

  const other = await openHook(server, { id: outbox.id, storage: new MemoryStorage(items), config: as('bob') });
  expect([other.lines, other.state.queue]).toEqual([[], []]);
  const page = await openHook(server, { id: outbox.id, storage: new MemoryStorage(items), ...ann });
  await page.fails();
  expect([page.lines, page.state.queue]).toMatchObject([outbox.lines, [{ message: { text: 'q3' }, steers: true }]]);
  await page.hook.retry();
  await page.endsWith('q1', 'a1', 'q2', 'Next.', 'q3', 'Next.');
});
