import { describe, expect, test } from 'vitest';
import { hold, request, responsesIn, stores } from '../support/agent';
import { outline, until } from '../support/chat';
import { expectReloadToMatch, genkitOf, plainStore } from '../support/chat-requests';
import { newTab, openTab, serveChats } from '../support/chat-server';

const statesOf = ({ cards }) => cards.map(({ state }) => state);

describe('tools that end after Stop has closed their turn', () => {
  async function stoppedInTools() {
    const slow = hold();
    const turns = [];
    const calls = ['Oslo', 'Rome'].map((city) => request('forecast', { city }));
    const options = { agent: { beforeTool: slow }, waitUntil: (turn) => turns.push(turn) };
    const server = await serveChats([calls, 'Noted.'], options);
    const tab = newTab(server);
    const turn = tab.say('weather');
    await slow.reached;
    await tab.via.stop(tab.id);
    await turn;
    expect(statesOf(tab)).toEqual(['output-error', 'output-error']);
    return { server, tab, letToolsEnd: () => [slow.release(), Promise.all(turns)][1] };
  }

  test('replace "outcome unknown", for a reload and for the model', async () => {
    const { server, tab, letToolsEnd } = await stoppedInTools();
    await letToolsEnd();
    const reloaded = await openTab(server, tab);
    expect(statesOf(reloaded)).toEqual(['output-available', 'output-available']);
    expect(genkitOf(reloaded).stopped).toBe(true);
    await tab.sendMessage();
    expect(responsesIn(server.prompts[1]).map(({ output }) => output.city)).toEqual(['Oslo', 'Rome']);
    expect(server.errors).toEqual([]);
  });

  test('hide nothing that agent.run() has added since', async () => {
    const { server, tab, letToolsEnd } = await stoppedInTools();
    await server.agent.run(
      { message: { role: 'user', content: [{ text: 'well?' }] } },
      { init: { sessionId: tab.id } },
    );
    await letToolsEnd();
    expect([(await openTab(server, tab)).answer, server.errors.length]).toEqual(['Noted.', 2]);
  });

  test('go to onError once a later turn has begun', async () => {
    const { server, tab, letToolsEnd } = await stoppedInTools();
    await tab.say('well?');
    await letToolsEnd();
    expect(server.errors.map(({ details }) => details.output.city).toSorted()).toEqual(['Oslo', 'Rome']);
    await expectReloadToMatch(server, tab);
  });
});

test('of a turn that another instance has closed, the results are taken, and the words are not', async () => {
  const store = stores.InMemorySessionStore();
  const [paying, frozen] = [hold(), hold()];
  const life = { isFrozen: false };
  const options = { heartbeatMs: 100, agent: { beforeTool: paying } };
  const a = await serveChats([request('pay', { sum: 5 }), 'Paid.'], {
    ...options,
    store: plainStore(() => life.isFrozen && frozen(), store),
  });
  const b = await serveChats([], { ...options, store });
  const tab = await newTab(a).say('pay');
  const turn = tab.decide(tab.cards[0], { approved: true });
  await paying.reached;
  life.isFrozen = true;
  await until(async () => expect(statesOf(await openTab(b, tab))).toEqual(['output-error']));
  paying.release();
  await until(() => expect(a.prompts).toHaveLength(2));
  frozen.release();
  await turn;
  await until(async () => {
    expect(outline((await openTab(b, tab)).lastMessage)).toEqual([expect.stringContaining('"paid":5')]);
  });
});

test('Approve and then Stop before the turn is stored tell the screen that the tool did not run', async () => {
  const slow = hold();
  const gate = { isShut: false };
  const server = await serveChats([request('pay', { sum: 5 })], { store: plainStore(() => gate.isShut && slow()) });
  const stopping = hold();
  function fetch(url, init) {
    // In this process, a request reaches its turn before the next task.
    void (url.endsWith('/stop') && setImmediate(stopping.release));
    return server.handler(new Request(url, init));
  }
  const tab = await newTab(server, { fetch }).say('pay');
  gate.isShut = true;
  const turn = tab.decide(tab.cards[0], { approved: true });
  await slow.reached;
  const stopped = tab.via.stop(tab.id);
  await stopping();
  slow.release();
  await Promise.all([turn, stopped]);
  expect([tab.cards[0].errorText, server.ran()]).toEqual(['The tool did not run.', []]);
  await expectReloadToMatch(server, tab);
});
