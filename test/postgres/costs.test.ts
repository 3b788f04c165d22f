import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { hold, request } from '../support/agent';
import { until } from '../support/chat';
import { untilStopped } from '../support/chat-server';
import { observed } from '../support/database';
import { serveOnPostgres } from '../support/listed-chats';

const OLD = 'words of an old answer';

/** A chat with one old turn, and an instance that notes its statements. */
async function oldChat(replies, options?, otherReplies = replies) {
  const server = await serveOnPostgres([OLD, ...replies], options);
  const chat = await server.ann.newTab().say('hi');
  const { db, sent } = observed(server.connect());
  const metered = await server.another({ store: server.openStore(db) }, otherReplies);
  const carrying = (text) => sent.filter((statement) => JSON.stringify(statement).includes(text));
  const openTab = async () => {
    const tab = await metered.ann.openTab(chat);
    sent.length = 0;
    return tab;
  };
  return { server, metered, chat, sent, carrying, openTab };
}

test('a turn moves the history once, however many tools it calls', async () => {
  const { carrying, openTab } = await oldChat([...Array(5).fill(request('identity', {})), 'Done.']);
  expect((await (await openTab()).say('work')).answer).toBe('Done.');
  expect(carrying(OLD)).toHaveLength(1);
});

test('a follower, a waiting turn, a Stop, a rename and a refusal move none of it', async () => {
  const { metered, chat, carrying, openTab } = await oldChat([['Once', untilStopped()]], {}, ['Next.']);
  const turn = chat.say('story');
  await chat.shows('Once');
  const [follower, waiter] = [await openTab(), await openTab()];
  const turns = [turn, follower.resumeStream(), waiter.say('more')];
  await follower.shows('Once');
  await metered.ann.via.renameChat(chat.id, 'Tales');
  await expect(metered.bob.via.loadChat(chat.id)).rejects.toMatchObject({ status: 'PERMISSION_DENIED' });
  expect(carrying(OLD)).toHaveLength(0);
  await follower.via.stop(chat.id);
  await Promise.all(turns);
  expect(carrying(OLD), 'the turn that waited reads it when it begins').toHaveLength(1);
});

test('heartbeats write a draft once', async () => {
  const pause = hold();
  const { sent, openTab } = await oldChat([['a draft', pause]], { heartbeatMs: 100 });
  const turn = (await openTab()).say('story');
  const saves = () => sent.filter(({ sql }) => sql.includes('update genkit_chat_snapshots'));
  await until(() => expect(saves().length).toBeGreaterThan(5));
  expect(saves().filter(({ values }) => JSON.stringify(values).includes('a draft'))).toHaveLength(1);
  pause.release();
  await turn;
});

test('a document that grows word by word costs its length', async () => {
  const word = 'wonderful ';
  const compose = (ai) => async () => {
    for (let count = 1; count <= 400; count++) {
      ai.currentSession().addArtifacts([{ name: 'a.md', parts: [{ text: word.repeat(count) }] }]);
      await setImmediate();
    }
  };
  const moreTools = (ai) => [ai.defineTool({ name: 'compose', description: '' }, compose(ai))];
  const { sent, openTab } = await oldChat([request('compose', {}), 'Done.'], { agent: { moreTools } });
  await (await openTab()).say('write');
  const copies = (JSON.stringify(sent.map(({ values }) => values)).split(word).length - 1) / 400;
  expect(copies).toBeGreaterThanOrEqual(1);
  expect(copies).toBeLessThan(10);
});

test('streams that are written together share a statement', async () => {
  const { metered, sent } = await oldChat([]);
  const writers = await Promise.all(['a', 'b', 'c'].map((id) => metered.store.streamManager.open(id)));
  await Promise.all(writers.map((writer) => writer.write('chunk').then(() => writer.done('end'))));
  expect(sent.filter(({ sql }) => sql.includes('insert into genkit_chat_stream_batches'))).toHaveLength(1);
});

test('followers on one instance share one copy of a stream', async () => {
  const pause = hold();
  const { chat, sent, openTab } = await oldChat([['Once', pause]]);
  const turn = chat.say('story');
  await chat.shows('Once');
  const followers = [await openTab(), await openTab(), await openTab()];
  const following = followers.map((tab) => tab.resumeStream());
  await Promise.all(followers.map((tab) => tab.shows('Once')));
  const polls = sent.filter(({ sql }) => sql.includes('left join genkit_chat_stream_batches'));
  expect(new Set(polls.map(({ values: [streams] }) => streams.length))).toEqual(new Set([1]));
  pause.release();
  await Promise.all([turn, ...following]);
});
