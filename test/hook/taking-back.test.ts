import { describe, expect, test } from 'vitest';
import { linesOf, request, serveAgent } from '../support/agent';
import { serveChats, untilStopped } from '../support/chat-server';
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

describe.each([
  ['the chat server', serveChats],
  ["Genkit's own route", serveAgent],
])('on %s', (_, serve) => {
  test.each([
    ['the only one', ['pay'], []],
    ['the first of two', ['pay', 'q2'], ['q2']],
    ['the second of two', ['q2', 'pay'], ['q2']],
  ])('a message that was taken back as %s stays away after a reload', async (_, texts, others) => {
    const server = await serve(['a1', 'a2']);
    const page = await (await openHook(server)).say('q1');
    page.network.mode = 'offline';
    await page.say(...texts);
    await page.fails();
    page.hook.unqueue(page.messages[page.lines.indexOf('pay')].id);
    expect(page.state.status).toBe(others.length > 0 ? 'error' : 'ready');

    page.network.mode = 'online';
    await page.hook.resumeStream();
    await page.reload();
    await page.hook.resumeStream();
    await page.say('never mind');
    await page.endsWith('q1', 'a1', ...others, 'never mind', 'a2');
    expect(JSON.stringify(server.prompts)).not.toContain('pay');
  });
});

test.each([
  ['by its id', (page) => page.hook.sendMessage({ text: 'edited', messageId: page.messages[2].id })],
  [
    'by cutting the screen',
    (page) => {
      page.hook.setMessages(page.messages.slice(0, 2));
      return page.send('edited');
    },
  ],
])('with no store, an edit %s gives way to all the turns that it replaced', async (_, edit) => {
  const server = await serveAgent(['old', 'a1', 'a2', 'a3', 'a4'], { store: null });
  const page = await (await openHook(server, { config: { stateManagement: 'client' } })).say('q1');
  await page.hook.regenerate();
  await page.say('q2', 'q3');
  page.network.mode = 'offline';
  await edit(page);
  await page.fails();
  await editLast(page, 'edited again');
  page.hook.unqueue(page.messages.at(-1).id);

  page.network.mode = 'online';
  await page.say('q4');
  expect(page.lines).toEqual(['q1', 'a1', 'q2', 'a2', 'q3', 'a3', 'q4', 'a4']);
  expect(server.prompts.at(-1)).toHaveLength(7);
});

test('a regenerate in an outage gives way to the answer as far as it had come', async () => {
  const page = await openHook(await serveChats([['One', untilStopped()]]));
  void page.send('q1');
  await page.shows('q1', 'One');
  page.network.mode = 'offline';
  await page.fails();
  await page.hook.regenerate();
  page.hook.unqueue(page.messages[0].id);
  expect(page.lines).toEqual(['q1', 'One']);
});

test('a Retry ends with the message that it was for', async () => {
  const server = await serveChats([['One', untilStopped()], 'a2']);
  const page = await openHook(server);
  void page.send('q1');
  await page.shows('q1', 'One');
  await page.hook.stop();
  await page.hook.resumeStream();
  page.network.mode = 'offline';
  await page.send('q2');
  page.network.mode = 'online';
  const retried = page.hook.retry();
  page.hook.unqueue(page.messages.at(-1).id);
  await retried;
  expect([page.lines, server.prompts.length]).toEqual([['q1', 'One'], 1]);
});

test('an approval that did not arrive comes back, with its error, when a regenerate past it is taken back', async () => {
  const page = await (await openHook(await serveChats([request('pay', { amount: 1 })]))).say('q1');
  page.network.mode = 'offline';
  await page.approve();
  await page.fails();
  await page.hook.regenerate();
  page.hook.unqueue(page.messages[0].id);
  expect([page.cards[0].state, page.state.status]).toEqual(['approval-responded', 'error']);
});

test('a question and an approval are unconfirmed until the server has them', async () => {
  const page = await openHook(await serveChats([request('pay', {}), 'Paid.']));
  for (const act of [() => page.send('pay'), () => page.approve()]) {
    page.network.mode = 'offline';
    await act();
    await page.fails();
    expect(page.state.unconfirmed).toEqual([page.messages.at(-1).id]);
    page.network.mode = 'online';
    await page.hook.retry();
    await page.has({ status: 'ready', unconfirmed: [] });
  }
});
