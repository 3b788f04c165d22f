import { readFileSync } from 'node:fs';
import { messagesFromSnapshot } from 'genkit-chat-transport';
import { compactHistory } from 'genkit-chat-transport/server';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { linesOf, viaJson } from '../support/agent';
import { MemoryStorage, outline, withTypedPastClosed } from '../support/chat';
import { approvals, expectReloadToMatch, expectValidPrompts } from '../support/chat-requests';
import { as, openTab } from '../support/chat-server';
import { openHook } from '../support/hook-page';
import { ann, serveWithDatabase } from '../support/postgres-server';

const fixture = JSON.parse(
  readFileSync(new URL('../fixtures/format-v1-outbox-summary-files.json', import.meta.url), 'utf8'),
);

async function serveStored({ id, snapshots, files }, script, options?) {
  const server = await serveWithDatabase(script, { hasFiles: true, ...options });
  for (const snapshot of viaJson(snapshots)) {
    // Whatever this machine's date, the instance that ran a pending turn is long gone.
    const heartbeatAt = snapshot.heartbeatAt && new Date(0).toISOString();
    await server.store.saveSnapshot(snapshot.snapshotId, () => ({ ...snapshot, heartbeatAt }));
  }
  for (const { id: fileId, base64, ...file } of files) {
    await server.store.files.put(id, fileId, { ...file, bytes: Buffer.from(base64, 'base64') });
  }
  return server;
}

async function openChat(name, script = [], options?) {
  const server = await serveStored(fixture.chats[name], script, options);
  return { server, tab: await openTab(server, fixture.chats[name], as('ann')) };
}

const detailsOf = ({ id, parts }) => ({
  id,
  parts: outline({ parts }),
  errors: parts.map(({ errorText }) => errorText),
  reasons: parts.map(({ approval }) => approval?.reason),
});
const notesOf = ({ metadata, parts }) => [metadata, parts.map((part) => part.resultProviderMetadata?.genkit.outcome)];

describe.each(Object.keys(fixture.chats))('the chat "%s"', (name) => {
  test('restores its screen', async () => {
    const { tab } = await openChat(name);
    const { screen } = fixture.chats[name];
    expect(tab.messages.map(detailsOf)).toEqual(withTypedPastClosed(screen).map(detailsOf));
    expect(tab.messages.map(notesOf)).toEqual(screen.map(notesOf));
  });

  test('goes on, and runs no tool again', async () => {
    const { server, tab } = await openChat(name, ['Next.']);
    await tab.say('more');
    expect([tab.answer, server.ran()]).toEqual(['Next.', []]);
    expectValidPrompts(server);
    await expectReloadToMatch(server, tab, as('ann'));
  });
});

test("the cards of a chat on Genkit's own route are restored", () => {
  const { snapshot, screen } = fixture.genkitRoute;
  expect(messagesFromSnapshot(snapshot, approvals).map(detailsOf)).toEqual(withTypedPastClosed(screen).map(detailsOf));
});

test('a summary stands for the turns before it', async () => {
  const { server, tab } = await openChat('summary', ['Next.'], { use: [compactHistory({ maxTokens: 10_000 })] });
  await tab.say('more');
  const prompt = linesOf(server.prompts[0]);
  expect(prompt[0]).toContain('They talked about words.');
  expect(prompt).not.toContain('user: q1');
});

test("files are served and reach the model, also another version's", async () => {
  const { server, tab } = await openChat('files', ['Next.']);
  const download = async ({ parts }) => (await fetch(parts.find(({ url }) => url).url, as('ann'))).text();
  expect(await Promise.all(tab.messages.map(download))).toEqual(['BBBB', 'CCCC']);
  await tab.say('more');
  // The fixture's pictures are plain letters, so a model gets them as text.
  expect(server.prompts[0][0].content[0].text).toContain('\nBBBB\n');
  const { messages } = await tab.via.switchVersion(tab.id, tab.messages[1].id, 0);
  expect(await download(messages[0])).toBe('AAAA');
});

describe('the outbox', () => {
  async function openPage(name, script = []) {
    const { storage, id } = fixture.outboxes[name];
    const server = await serveStored(fixture.outboxes[name], script);
    const items = storage.map(([key, value]) => [key.replace('/agent', server.url), value]);
    // Entries expire after a day.
    const { entries } = JSON.parse(items.find(([key]) => key.startsWith('genkit-chat-outbox'))[1]);
    vi.useFakeTimers({ toFake: ['Date'], now: entries[0].at, shouldAdvanceTime: true });
    onTestFinished(() => void vi.useRealTimers());
    const bodies = [];
    const page = await openHook(server, { id, storage: new MemoryStorage(items), ...ann });
    const { fetch } = page.network;
    page.hook.options.transport = new page.transport.constructor({
      ...{ url: server.url, storage: page.storage, ...as('ann'), ...approvals },
      fetch: (url, init) => bodies.push(JSON.parse(init.body)) && fetch(url, init),
    });
    return { server, page, bodies };
  }

  test.each([
    ['unsentMessage', ['q1', 'a1', 'q2', 'Next.']],
    ['unsentEdit', ['edited', 'Next.']],
    ['unsentRegenerate', ['q1', 'Next.']],
    ['unsentApproval', ['q1', 'Next.']],
    ['refusedMessage', ['q1', 'a1', 'x'.repeat(2100), 'Next.']],
  ])('"%s" is shown, and goes on retry()', async (name, lines) => {
    const { server, page, bodies } = await openPage(name, ['Next.']);
    await page.fails();
    expect(page.lines).toEqual(fixture.outboxes[name].lines);
    await page.hook.retry();
    await page.endsWith(...lines);
    expect(server.ran()).toEqual(name === 'unsentApproval' ? ['pay'] : []);
    expect(bodies.some(({ model }) => model === 'big')).toBe(name === 'unsentMessage');
  });

  test('with an edit that had arrived shows its answer', async () => {
    const { page } = await openPage('arrivedEdit');
    await page.endsWith('edited', 'a2');
  });

  test('with a Stop and a queued message delivers both', async () => {
    const { page } = await openPage('queueAndStop', ['Next.']);
    await page.endsWith('q1', 'q2', 'Next.');
    expect([...page.storage.keys()]).toEqual([]);
  });
});
