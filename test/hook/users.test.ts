// Two users of one browser.
import { expect, test } from 'vitest';
import { hold, linesOf } from '../support/agent';
import { MemoryStorage, transportTo, until } from '../support/chat';
import { as, byHeader, newTab, serveChats } from '../support/chat-server';
import { HookPage, openHook } from '../support/hook-page';

const serveTeam = (script) => serveChats(script, { authenticate: byHeader, access: () => 'write' });

async function signIn(page, user, rendered?) {
  page.config = as(user);
  await page.reload(rendered);
}

test.each([undefined, { messages: [] }])(
  'an unsent message waits for its own user, in a page given %j',
  async (rendered) => {
    const server = await serveTeam(['For Bob.', 'For Ann.']);
    const page = await openHook(server, { config: as('ann') });
    page.network.mode = 'offline';
    await page.send('diagnosis');
    await signIn(page, 'bob', rendered);
    expect(page.lines).toEqual([]);
    await page.send('hi');
    await page.endsWith('hi', 'For Bob.');
    expect(JSON.stringify([...page.storage.values()])).not.toMatch(/"(ann|bob)"/);

    await signIn(page, 'ann', rendered);
    await page.shows('hi', 'For Bob.', 'diagnosis');
    await page.hook.retry();
    await page.endsWith('hi', 'For Bob.', 'diagnosis', 'For Ann.');
  },
);

test("a rendered page sends the user's stored message ahead of one that is typed at once", async () => {
  const server = await serveTeam(['Both.']);
  const page = await openHook(server, { config: as('ann') });
  page.network.mode = 'offline';
  await page.send('first');
  void page.reload({ messages: [] });
  void page.send('second');
  await until(() => expect([page.lines, page.state.queue.length]).toEqual([['first'], 1]));
  await page.hook.retry();
  await until(() => expect(linesOf(server.prompts[0])[0]).toBe('user: first'));
});

test('a queued message does not go as the user who has signed in meanwhile, and goes once its own is back', async () => {
  const pause = hold();
  const server = await serveTeam([['One', pause], 'Sent.']);
  let user = 'ann';
  const page = await openHook(server, { config: { headers: () => ({ user }) } });
  void page.send('a');
  await page.shows('a', 'One');
  const sending = page.send('Send $500');
  user = 'bob';
  pause.release();
  await sending;
  expect([page.lines, page.state.queue, server.prompts.length]).toEqual([['a', 'One'], [], 1]);
  user = 'ann';
  await page.hook.resumeStream();
  await until(() => expect(page.lines).toContain('Send $500'));
  await page.hook.retry();
  await page.endsWith('a', 'One', 'Send $500', 'Sent.');
});

test.each(['offline', 'silent'])(
  'on a network that is %s, a message belongs to the user that the page last knew',
  async (mode) => {
    const server = await serveTeam([]);
    const { storage } = await openHook(server, { config: as('ann') });
    const page = new HookPage(server, { storage, config: as('ann'), messages: [] });
    page.network.mode = mode;
    await Promise.race([page.send('diagnosis'), mode === 'silent' ? page.shows('diagnosis') : page.fails()]);
    await signIn(page, 'bob');
    await page.hook.resumeStream();
    expect(page.lines).toEqual([]);
    await signIn(page, 'ann');
    await page.shows('diagnosis');
  },
);

test("plain useChat's question in flight is not loaded into another user's page", async () => {
  const server = await serveTeam([]);
  const [storage, id] = [new MemoryStorage(), crypto.randomUUID()];
  const loadAs = async (user) => (await transportTo(server, { ...as(user), storage }).loadChat(id)).messages;
  await loadAs('ann');
  await newTab(server, { ...as('ann'), storage, fetch: () => Promise.reject(new Error('offline')) }, { id }).say(
    'diagnosis',
  );
  expect([(await loadAs('bob')).length, (await loadAs('ann')).length]).toEqual([0, 1]);
});
