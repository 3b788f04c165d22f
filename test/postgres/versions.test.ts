import { expect, test } from 'vitest';
import { hold, linesOf, request, serveAgent } from '../support/agent';
import { chatWith, expectRestoreToEqualScreen, until, userSays } from '../support/chat';
import { as, untilStopped } from '../support/chat-server';
import { randomFrom } from '../support/database';
import { openHook } from '../support/hook-page';
import { lastLineOf, serveOnPostgres, textsOf } from '../support/listed-chats';
import { serveWithDatabase } from '../support/postgres-server';

const versionAt = ({ messages }, position) => messages[position].metadata.genkit.version;
const edit = (tab, position, text) => tab.sendMessage({ text, messageId: tab.messages[position].id });

async function switchAt(tab, position, index) {
  const loaded = await tab.via.switchVersion(tab.id, tab.messages[position].id, index);
  tab.messages = loaded.messages;
  return loaded;
}

/** A model that notes each question in the custom state. */
function noting(prompt) {
  const [, text] = /^user: (.*)/.exec(lastLineOf(prompt)) ?? [];
  return text ? [request('note', { text }), request('write', { name: 'last', text })] : 'noted';
}

test('regenerate makes versions, live and restored', async () => {
  const server = await serveOnPostgres();
  const tab = await server.ann.newTab().say('hi');
  expect(versionAt(tab, 1)).toBeUndefined();
  await tab.regenerate();
  await tab.regenerate();
  expect(versionAt(tab, 1)).toEqual({ index: 2, count: 3 });
  await expectRestoreToEqualScreen(server, tab, as('ann'));
});

test("a switch shows the version's latest branch, and the next message and reload go on from it", async () => {
  const { ann, prompts, another } = await serveOnPostgres();
  const tab = await ann.newTab().say('first', 'second');
  await edit(tab, 0, 'edited');
  const loaded = await switchAt(tab, 1, 0);
  expect(textsOf(loaded)).toEqual(['first', 'answer 1', 'second', 'answer 2']);
  expect(await (await another()).ann.via.loadChat(tab.id)).toEqual(loaded);
  await tab.say('third');
  expect(linesOf(prompts.at(-1))).toEqual([
    'user: first',
    'model: answer 1',
    'user: second',
    'model: answer 2',
    'user: third',
  ]);
});

test('an edited question can carry the picker, and the title follows it', async () => {
  const { ann } = await serveOnPostgres();
  const tab = await ann.newTab().say('first');
  await edit(tab, 0, 'edited');
  expect(textsOf(await switchAt(tab, 0, 0))).toEqual(['first', 'answer 1']);
  expect((await ann.via.listChats()).chats).toMatchObject([{ title: 'first' }]);
});

test.each([1, 2])('any questions, redos and switches keep the tree of versions (seed %i)', async (seed) => {
  const { ann, prompts } = await serveOnPostgres();
  const { below, pick } = randomFrom(seed);
  const tab = ann.newTab();
  const root = { versions: [] };
  const pathFrom = (fork) => (fork.versions.length > 0 ? [fork, ...pathFrom(fork.versions[fork.index])] : []);
  const shownAt = (fork) => fork.versions[fork.index];
  function add(fork, question) {
    fork.index = fork.versions.push({ question, answer: `answer ${prompts.length}`, versions: [] }) - 1;
  }

  for (let step = 0; step < 25; step++) {
    const path = pathFrom(root);
    const depth = below(path.length);
    const fork = path[depth];
    const move = fork ? pick(['say', 'say', 'regenerate', 'edit', 'switch', 'switch', 'switch']) : 'say';
    const text = `question ${step}`;
    if (move === 'regenerate') {
      await tab.regenerate({ messageId: tab.messages[2 * depth + 1].id });
      add(fork, shownAt(fork).question);
    } else if (move === 'edit') {
      await edit(tab, 2 * depth, text);
      add(fork, text);
    } else if (move === 'switch' && fork.versions.length > 1) {
      fork.index = below(fork.versions.length);
      await switchAt(tab, 2 * depth + 1, fork.index);
    } else {
      await tab.say(text);
      add(fork ? shownAt(path.at(-1)) : root, text);
    }

    const now = pathFrom(root);
    const versions = now.map(({ index, versions: { length } }) => (length > 1 ? { index, count: length } : undefined));
    for (const shown of [tab, await ann.via.loadChat(tab.id)]) {
      expect(textsOf(shown)).toEqual(now.map(shownAt).flatMap(({ question, answer }) => [question, answer]));
      expect(now.map((_, turn) => versionAt(shown, 2 * turn + 1))).toEqual(versions);
    }
  }
});

test('each version has its own custom state and artifacts', async () => {
  const { ann } = await serveOnPostgres(noting);
  const tab = await ann.newTab().say('a', 'b', 'c');
  await edit(tab, 2, 'x');
  expect(await switchAt(tab, 3, 0)).toMatchObject({
    custom: { notes: ['a', 'b', 'c'] },
    artifacts: [{ parts: [{ text: 'c' }] }],
  });
  await edit(tab, 4, 'y');
  expect((await ann.via.loadChat(tab.id)).custom).toEqual({ notes: ['a', 'b', 'y'] });
  expect((await switchAt(tab, 3, 1)).custom).toEqual({ notes: ['a', 'x'] });
});

test('a first answer to two questions is redone from an empty state', async () => {
  const { ann } = await serveOnPostgres(noting);
  const tab = await ann.newTab({ messages: [userSays('unsent')] }).say('a');
  const { custom } = await ann.via.loadChat(tab.id);
  await tab.regenerate();
  expect((await ann.via.loadChat(tab.id)).custom).toEqual(custom);
});

test("a turn that Genkit's own client sent is redone from its own state, not another version's", async () => {
  const { ann, store } = await serveOnPostgres(noting, { access: () => 'write' });
  const { agent } = await serveAgent(noting, { store });
  const id = crypto.randomUUID();
  const own = agent.chat({ sessionId: id });
  await own.send('a');
  await own.send('b');
  const tab = await ann.openTab({ id });
  await edit(tab, 0, 'x');
  await switchAt(tab, 1, 0);
  await edit(tab, 2, 'y');
  expect((await ann.via.loadChat(id)).custom).toEqual({ notes: ['a', 'y'] });
});

test("a chat from Genkit's own route gets versions", async () => {
  const { ann, store } = await serveOnPostgres(undefined, { access: () => 'write' });
  const tab = await ann.openTab(await chatWith(await serveAgent(['old'], { store })).say('hi'));
  await tab.regenerate();
  expect(textsOf(await switchAt(tab, 1, 0))).toEqual(['hi', 'old']);
});

test('an approval stays open in its version, and runs once however the user switches', async () => {
  const { ann, ran } = await serveOnPostgres([request('pay', { sum: 5 }), 'no need', 'paid']);
  const tab = await ann.newTab().say('pay');
  const stale = await ann.openTab(tab);
  await tab.regenerate();
  await switchAt(tab, 1, 0);
  await tab.decide(tab.cards[0], { approved: true });
  await switchAt(tab, 1, 1);
  await switchAt(tab, 1, 0);
  await stale.decide(stale.cards[0], { approved: true });
  expect(tab.cards[0].state).toBe('output-available');
  expect(ran()).toEqual(['pay']);
});

test('a failed answer is a version with its error, and goes on after a switch back', async () => {
  const { ann } = await serveOnPostgres([['half ', new Error('overloaded')], 'whole', 'rest']);
  const tab = await ann.newTab().say('hi');
  const failed = await ann.via.loadChat(tab.id);
  await tab.regenerate();
  await switchAt(tab, 1, 0);
  expect(tab.messages[1].metadata.genkit.error).toBe(failed.messages[1].metadata.genkit.error);
  await tab.sendMessage();
  expect(tab.answer).toBe('half rest');
  expect(versionAt(tab, 1)).toEqual({ index: 0, count: 2 });
});

test('a regenerate that got no answer is no version, and loses none', async () => {
  const { ann } = await serveOnPostgres(['one', new Error('overloaded'), 'two']);
  const tab = await ann.newTab().say('hi');
  await tab.regenerate();
  await tab.regenerate();
  expect(versionAt(tab, 1)).toEqual({ index: 1, count: 2 });
  expect(textsOf(await switchAt(tab, 1, 0))).toEqual(['hi', 'one']);
});

test('a switch is refused for a bad index, a message without versions, another user, and during a turn', async () => {
  const pause = hold();
  const { ann, bob } = await serveOnPostgres(['one', 'two', [pause, 'three']]);
  const tab = await ann.newTab().say('hi');
  await expect(switchAt(tab, 1, 0)).rejects.toMatchObject({ status: 'NOT_FOUND' });
  await tab.regenerate();
  for (const index of [-1, 0.5, 2]) {
    await expect(switchAt(tab, 1, index)).rejects.toMatchObject({ status: 'INVALID_ARGUMENT' });
  }
  await expect(bob.via.switchVersion(tab.id, tab.messages[1].id, 0)).rejects.toMatchObject({
    status: 'PERMISSION_DENIED',
  });
  const turn = tab.say('more');
  await pause.reached;
  await expect(switchAt(tab, 1, 0)).rejects.toMatchObject({ status: 'ABORTED' });
  pause.release();
  await turn;
});

test('two tabs that switch to the same version at once both get it', async () => {
  const { ann, another } = await serveOnPostgres();
  const tab = await ann.newTab().say('hi');
  await tab.regenerate();
  const tabs = [tab, await ann.openTab(tab), await (await another()).ann.openTab(tab)];
  for (const loaded of await Promise.all(tabs.map((each) => switchAt(each, 1, 0)))) {
    expect(textsOf(loaded)).toEqual(['hi', 'answer 1']);
  }
});

test('a switch needs no authenticate', async () => {
  const tab = await (await serveOnPostgres(undefined, { authenticate: undefined })).ann.newTab().say('hi');
  await tab.regenerate();
  expect(textsOf(await switchAt(tab, 1, 0))).toEqual(['hi', 'answer 1']);
});

test('a switch that release 0.2 stored as a running turn, and left half done, is not marked as failed', async () => {
  const { ann, store } = await serveOnPostgres();
  const tab = await ann.newTab().say('hi');
  const { snapshotId: parentId, state, ...latest } = await store.getSnapshot({ sessionId: tab.id });
  const turn = { requestId: 'switch', token: 'switch', answerId: tab.messages[1].id, startsAt: 2, heartbeatMs: 50 };
  const pending = { ...latest, parentId, status: 'pending', heartbeatAt: new Date(0).toISOString() };
  await store.saveSnapshot('switch', () => ({
    ...pending,
    state: { ...state, genkitChat: { ...state.genkitChat, turn } },
  }));
  const { messages } = await ann.via.loadChat(tab.id);
  expect(textsOf({ messages })).toEqual(['hi', 'answer 1']);
  expect(messages[1].metadata.genkit.error).toBeUndefined();
});

test('a switch through a wrapped store does not bring back a chat that was deleted meanwhile', async () => {
  const { ann, openStore, another } = await serveOnPostgres();
  const tab = await ann.newTab().say('hi');
  await tab.regenerate();
  const store = openStore();
  const saveSnapshot = (...args) => ann.via.deleteChat(tab.id).then(() => store.saveSnapshot(...args));
  const wrapped = await another({ store: { ...store, saveSnapshot } });
  await expect(wrapped.ann.via.switchVersion(tab.id, tab.messages[1].id, 0)).rejects.toThrow('deleted');
  expect((await ann.via.listChats()).chats).toEqual([]);
});

test('a version without an answer is on its question, which leads back to the others', async () => {
  const point = untilStopped();
  const server = await serveWithDatabase(['a1', 'a2', point, 'a3', 'a4']);
  const page = await (await openHook(server, { config: as('ann') })).say('q1', 'q2');
  void page.hook.regenerate({ messageId: page.messages[1].id });
  await until(() => expect(point.isReached).toBe(true));
  await page.hook.stop();
  await page.say('q3');
  const versions = () => page.messages.map(({ metadata }) => metadata?.genkit?.version);
  expect(versions()).toEqual([{ index: 1, count: 2 }, undefined, undefined]);

  await page.hook.switchVersion(page.messages[0].id, 0);
  expect(page.lines).toEqual(['q1', 'a1', 'q2', 'a2']);
  await page.hook.switchVersion(page.messages[1].id, 1);
  expect(page.lines).toEqual(['q1', 'q3', 'a3']);
  await page.hook.regenerate({ messageId: page.messages[0].id });
  await page.hook.resumeStream();
  expect(versions()).toEqual([undefined, { index: 2, count: 3 }]);
});
