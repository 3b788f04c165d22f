import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { linesOf, stores, viaJson } from '../support/agent';
import { outline } from '../support/chat';
import { expectReloadToMatch, expectValidPrompts, failure, post } from '../support/chat-requests';
import { newTab, openTab, serveChats } from '../support/chat-server';

const read = (path) => JSON.parse(readFileSync(new URL(path, import.meta.url), 'utf8'));
/** What the transport's first release sent to a chat server whose model played `script`, and what it then showed. */
const recordings = read('./first-release-requests.json');
const { snapshot, messages } = read('../fixtures/format-v1.json').stored;

const playing = (script) =>
  script.map((reply) => [reply].flat().map((action) => (action.fails ? failure(action.fails) : action)));

test.each(Object.entries(recordings))(
  'the first release %s',
  async (_, { script, bodies, screen, ran, lastPrompt }) => {
    const server = await serveChats(playing(script));
    for (const body of bodies) {
      expect((await post(server, body)).status).toBe(200);
    }
    expect((await openTab(server, { id: bodies[0].init.sessionId })).messages.map(outline)).toEqual(screen);
    expect(server.ran()).toEqual(ran);
    expect(linesOf(server.prompts.at(-1))).toEqual(lastPrompt);
  },
);

test('an approval that the first release sends twice runs once', async () => {
  const { script, bodies } = recordings['approves and answers beside a finished call'];
  const server = await serveChats(script);
  await post(server, bodies[0]);
  const replies = await Promise.all([post(server, bodies[1]), post(server, bodies[1])]);
  expect(replies[1].text).toBe(replies[0].text);
  expect(server.ran()).toEqual(['identity', 'pay']);
});

test('a denial from a tab that is behind is no retry of a failed turn', async () => {
  const { script, bodies } = recordings['retries after a failure that followed an approval'];
  const server = await serveChats(playing(script));
  await post(server, bodies[0]);
  await post(server, bodies[1]);
  expect((await post(server, { ...bodies[1], data: recordings.denies.bodies[1].data })).status).toBe(409);
});

describe.each(Object.entries(stores))('a chat that the first release stored in a %s', (_, newStore) => {
  async function opened(script) {
    const store = newStore();
    await store.saveSnapshot(snapshot.snapshotId, () => viaJson(snapshot));
    const server = await serveChats(script, { store });
    return { server, tab: await openTab(server, { id: snapshot.sessionId }) };
  }

  test('opens, and its waiting call can be approved', async () => {
    const { server, tab } = await opened(['Paid.']);
    expect(tab.messages.map(outline)).toEqual(messages.map(outline));
    await tab.decide(tab.cards.at(-1), { approved: true });
    expect(server.ran()).toEqual(['pay']);
    expectValidPrompts(server);
    await expectReloadToMatch(server, tab);
  });

  test('goes on in a tab that has been open since', async () => {
    const { server } = await opened(['Paid.']);
    const tab = newTab(server, {}, { id: snapshot.sessionId, messages: viaJson(messages) });
    await tab.decide(tab.cards.at(-1), { approved: true });
    expect(tab.answer).toBe('Paid.');
    expect((await openTab(server, tab)).messages.map(outline)).toEqual(tab.messages.map(outline));
  });

  test.each(messages.map(({ role, id }, index) => ({ role, id, index })))(
    'can be redone at message $index ($role)',
    async ({ role, id }) => {
      const { server, tab } = await opened(['Anew.', 'Fine.']);
      await (role === 'user' ? tab.sendMessage({ text: 'edited', messageId: id }) : tab.regenerate({ messageId: id }));
      expect(tab.answer).toBe('Anew.');
      expect((await openTab(server, tab)).messages.map(outline)).toEqual(tab.messages.map(outline));
      const questions = tab.messages
        .filter((message) => message.role === 'user')
        .map((message) => message.parts.at(-1).text);
      const prompt = linesOf(server.prompts[0]).join('\n');
      expect(prompt.match(/q\d|typed past|with a file|edited/g)).toEqual(questions);
      expectValidPrompts(server);
    },
  );
});
