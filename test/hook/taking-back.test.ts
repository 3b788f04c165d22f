import { describe, expect, test } from 'vitest';
import { linesOf } from '../support/agent';
import { serveChats } from '../support/chat-server';
import { openHook } from '../support/hook-page';

const editLast = (page, text) =>
  page.hook.sendMessage({ text, messageId: page.messages.findLast(({ role }) => role === 'user').id });

describe.each([
  ['a message', (page) => page.send('pay')],
  ['an edit', (page) => editLast(page, 'pay')],
  ['a regenerate', (page) => page.hook.regenerate()],
  ['an edit of an unsent message', (page) => page.send('pay').then(() => editLast(page, 'pay more'))],
])('%s that failed to arrive', (_, act) => {
  test.each(['offline', 'back online', 'offline, before a reload'])('is taken back %s', async (when) => {
    const server = await serveChats(['a1', 'a2']);
    const page = await (await openHook(server)).say('q1');
    page.network.mode = 'offline';
    await act(page);
    await page.fails();
    if (when === 'back online') {
      page.network.mode = 'online';
      await page.hook.resumeStream();
    }

    page.hook.unqueue(page.messages.at(-1).id);
    expect([page.lines, page.state.error]).toEqual([['q1', 'a1'], undefined]);
    page.network.mode = 'online';
    if (when.endsWith('reload')) {
      await page.reload();
    }
    await page.say('never mind');
    await page.endsWith('q1', 'a1', 'never mind', 'a2');
    expect(linesOf(server.prompts[1])).toEqual(['user: q1', 'model: a1', 'user: never mind']);
  });
});

test('a message that is taken back, but had arrived, shows again with its answer', async () => {
  const page = await openHook(await serveChats(['a1']));
  page.network.mode = 'lossy';
  await page.send('q1');
  page.hook.unqueue(page.messages[0].id);
  expect(page.lines).toEqual([]);
  page.network.mode = 'online';
  await page.endsWith('q1', 'a1');
});
