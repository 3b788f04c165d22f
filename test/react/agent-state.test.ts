import { describe, expect, test } from 'vitest';
import { hold, linesOf, request, serveAgent } from '../support/agent';
import { until } from '../support/chat';
import { serveChats, untilStopped } from '../support/chat-server';
import { emptyDatabase } from '../support/database';
import { allServers, inBrowser, openPage, storingServers } from '../support/react';

inBrowser();

const save = (text) => [request('note', { text }), request('write', { name: text, text })];
const namesOf = ({ artifacts }) => artifacts.map(({ name }) => name);
const holds = (page, names) =>
  until(() => {
    expect(page.chat.custom).toEqual({ notes: names });
    expect(namesOf(page.chat)).toEqual(names);
  });

describe.each(allServers)('on %s', (_, serve) => {
  test('state and artifacts show while the answer streams, and an artifact replaces the one of its name', async () => {
    const pause = hold();
    const page = await openPage(await serve([save('x'), [pause, request('write', { name: 'x', text: 'new' })], 'a1']));
    void page.send('q1');
    await holds(page, ['x']);
    pause.release();
    await page.shows('q1', 'a1');
    expect(page.chat.artifacts).toMatchObject([{ name: 'x', parts: [{ text: 'new' }] }]);
  });

  test.each([
    ['regenerate', (chat) => chat.regenerate()],
    ['an edit', (chat) => chat.sendMessage({ text: 'q2', messageId: chat.messages[2].id })],
  ])('%s rewinds them', async (_, redo) => {
    const page = await openPage(await serve([save('x'), 'a1', save('y'), 'a2', 'plain']));
    await page.say('q1', 'q2');
    await holds(page, ['x', 'y']);
    await redo(page.chat);
    await holds(page, ['x']);
    expect(page.lines).toEqual(['q1', 'a1', 'q2', 'plain']);
  });
});

test.each(storingServers)('on %s a reload has them', async (_, serve) => {
  const page = await (await openPage(await serve([save('x'), 'a1']))).say('q1');
  await holds(await page.reload(), ['x']);
});

test.each([
  ['a store', {}],
  ['no store', { store: null }],
])("on Genkit's route with %s, what a failed answer changed is taken back", async (_, options) => {
  const page = await openPage(await serveAgent([save('x'), 'a1', save('y'), new Error('down')], options));
  await page.say('q1', 'q2');
  await holds(page, ['x']);
  expect(page.chat.status).toBe('error');
});

describe('switchVersion', { timeout: 60_000 }, () => {
  async function withTwoVersions(...more) {
    const store = (await emptyDatabase()).openStore();
    const server = await serveChats([save('x'), 'first', save('y'), 'second', ...more], { store });
    await store.getSnapshot({ sessionId: 'makes the tables' });
    const page = await (await openPage(server)).say('q1');
    await page.chat.regenerate();
    await holds(page, ['y']);
    await page.settled();
    return { server, page, answerId: page.chat.messages[1].id };
  }

  test('shows that version and its state in every tab, and a message sent meanwhile goes on from it', async () => {
    const { server, page, answerId } = await withTwoVersions('a2');
    const other = await openPage(server, { id: page.id });
    void page.chat.switchVersion(answerId, 0);
    await page.say('q2');
    expect(page.lines).toEqual(['q1', 'first', 'q2', 'a2']);
    expect(linesOf(server.prompts.at(-1))).toContain('model: first');
    await holds(page, ['x']);
    await other.shows('q1', 'first', 'q2', 'a2');
    await holds(other, ['x']);
  });

  test('stops a running turn first', async () => {
    const stopped = untilStopped();
    const { page, answerId } = await withTwoVersions(['One', stopped]);
    void page.send('q2');
    await page.shows('q1', 'second', 'q2', 'One');
    await page.chat.switchVersion(answerId, 0);
    await page.shows('q1', 'first');
    expect(stopped.isStopped).toBe(true);
    await page.equalsStore();
  });

  test('to a version that does not exist is an error, which retry clears', async () => {
    const { page, answerId } = await withTwoVersions();
    await page.chat.switchVersion(answerId, 7);
    await page.has({ status: 'error' });
    await page.chat.retry();
    await page.has({ status: 'ready' });
    expect(page.lines).toEqual(['q1', 'second']);
  });
});
