// In a rolling deploy, and after a rollback, the last release and this one share the tables.
import { expect, onTestFinished, test } from 'vitest';
import { hold, request } from '../support/agent';
import { TestChat, until } from '../support/chat';
import { genkitOf } from '../support/chat-requests';
import { as, untilStopped } from '../support/chat-server';
import { lastRelease } from '../support/last-release';
import { numbered, serveOnPostgres, textsOf } from '../support/listed-chats';

async function bothReleases(script?, options?) {
  const current = await serveOnPostgres(script, options);
  await current.ann.via.listChats();
  const { createChatServer, postgresStore } = lastRelease();
  const store = postgresStore(current.connect());
  onTestFinished(() => store.close());
  return { current, last: await current.another({ store, createChatServer }) };
}

test('they take turns in one chat, with its versions and its state', async () => {
  const answer = numbered();
  const script = (prompt) => (prompt.at(-1).role === 'user' ? request('note', { text: 'x'.repeat(300) }) : answer());
  const { current, last } = await bothReleases(script);
  const chat = await last.ann.newTab().say('a');
  await (await current.ann.openTab(chat)).say('b');
  await (await last.ann.openTab(chat)).regenerate();
  const tab = await (await current.ann.openTab(chat)).say('c');
  expect(textsOf(tab)).toEqual(['a', 'answer 1', 'b', 'answer 3', 'c', 'answer 4']);
  await current.ann.via.switchVersion(chat.id, tab.messages[3].id, 0);
  const loaded = await last.ann.via.loadChat(chat.id);
  expect(textsOf(loaded)).toEqual(['a', 'answer 1', 'b', 'answer 2']);
  expect(loaded.custom.notes).toHaveLength(2);
});

test('a long user id, which the last release keeps outside the row, still shuts others out', async () => {
  const { current, last } = await bothReleases();
  const owner = as('x'.repeat(500));
  const transport = new (lastRelease().GenkitChatTransport)({ url: last.url, ...owner });
  const { id } = await new TestChat({ transport }).say('mine');
  await expect(current.bob.via.loadChat(id)).rejects.toMatchObject({ status: 'PERMISSION_DENIED' });
});

test.each([
  ['current', 'last'],
  ['last', 'current'],
])("the %s release's turn lives through many heartbeats, and the %s one follows and stops it", async (runs, looks) => {
  const both = await bothReleases([['Once', untilStopped()]], { heartbeatMs: 300 });
  const tab = both[runs].ann.newTab();
  const turn = tab.say('story');
  await tab.shows('Once');
  const follower = await both[looks].ann.openTab(tab);
  const following = follower.resumeStream();
  await follower.shows('Once');
  await until(async () => {
    const { rows } = await both.current.db.query('select revision from genkit_chat_snapshots');
    expect(rows[0].revision).toBeGreaterThan(5);
  });
  await both[looks].ann.via.stop(tab.id);
  await Promise.all([turn, following]);
  expect([genkitOf(tab), genkitOf(follower)]).toMatchObject([{ stopped: true }, { stopped: true }]);
});

test('messages that reach both at once each get a turn', async () => {
  const { current, last } = await bothReleases();
  const chat = await current.ann.newTab().say('first');
  const tabs = await Promise.all([current, last, current, last].map(({ ann }) => ann.openTab(chat)));
  await Promise.all(tabs.map((tab, index) => tab.say(`tab ${index}`)));
  const questions = textsOf(await current.ann.openTab(chat)).filter((text) => text.startsWith('tab'));
  expect(questions.toSorted()).toEqual(['tab 0', 'tab 1', 'tab 2', 'tab 3']);
});

test("the last release's transport approves, stops and reloads on this server", async () => {
  const pause = hold();
  const server = await serveOnPostgres([request('pay', { sum: 5 }), 'Paid.', ['Once', pause]]);
  const transport = new (lastRelease().GenkitChatTransport)({ url: server.url, needsApproval: ['pay'], ...as('ann') });
  const tab = await new TestChat({ transport }).say('pay');
  await tab.decide(tab.cards[0], { approved: true });
  const turn = tab.say('story');
  await tab.shows('Once');
  await transport.stop(tab.id);
  await turn;
  expect(textsOf(tab)).toEqual(['pay', 'Paid.', 'story', 'Once']);
  expect(textsOf(await transport.loadChat(tab.id))).toEqual(textsOf(tab));
  expect((await transport.loadChat(crypto.randomUUID())).messages).toEqual([]);
});
