// An answer keeps its request's body for as long as it can go on, and no longer.
import { expect, test } from 'vitest';
import { request } from '../support/agent';
import { failure } from '../support/chat-requests';
import { newTab, openTab } from '../support/chat-server';
import { storedText } from '../support/database';
import { openHook } from '../support/hook-page';
import { ann, serveWithDatabase } from '../support/postgres-server';

const secret = `secret ${'x'.repeat(1000)}`;

async function serveNoting(...replies) {
  const bodies = [];
  const note = ({ context }) => void bodies.push(context.body);
  return { ...(await serveWithDatabase(replies.map((reply) => [note, reply].flat()))), bodies };
}

test("an approval and a Retry after a reload have it, with the later request's fields on top", async () => {
  const server = await serveNoting(request('pay', { sum: 5 }), ['Half', failure('UNAVAILABLE')], ' done.', 'Next.');
  const first = newTab(server, ann.config);
  await first.sendMessage({ text: 'pay' }, { body: { secret, row: 2 } });
  const reloaded = await openTab(server, first, { ...ann.config, body: { row: 3 } });
  await reloaded.decide(reloaded.cards[0], { approved: true });
  const page = await openHook(server, { ...ann, id: first.id });
  await page.hook.retry();
  expect(await storedText(server.db)).not.toContain('secret');
  await page.say('more');
  expect(server.bodies).toEqual([{ secret, row: 2 }, { secret, row: 3 }, { secret, row: 3 }, {}]);
});

test('a message that is typed past the answer inherits none, and ends it', async () => {
  const server = await serveNoting(request('pay', { sum: 5 }), 'Fine.');
  const tab = newTab(server, ann.config);
  await tab.sendMessage({ text: 'pay' }, { body: { secret } });
  expect(JSON.stringify(await tab.via.loadChat(tab.id))).not.toContain('secret');
  await tab.say('never mind');
  expect([server.bodies[1], (await storedText(server.db)).includes('secret')]).toEqual([{}, false]);
});

test('a regenerate inherits none, and the version that it leaves keeps its own', async () => {
  const server = await serveNoting(request('pay', { sum: 5 }), 'Another.', 'Paid.');
  const tab = newTab(server, ann.config);
  await tab.sendMessage({ text: 'pay' }, { body: { secret } });
  await tab.regenerate();
  await tab.via.switchVersion(tab.id, tab.lastMessage.id, 0);
  const back = await openTab(server, tab, ann.config);
  await back.decide(back.cards[0], { approved: true });
  expect([server.bodies, (await storedText(server.db)).includes('secret')]).toEqual([
    [{ secret }, {}, { secret }],
    false,
  ]);
});
