// Real processes on a real server. For a longer run: SEED=7 ROUNDS=60, with POSTGRES_BIN as the folder of initdb and pg_ctl.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { textOf } from '../support/chat';
import { newTab, openTab } from '../support/chat-server';
import { POSTGRES_BIN, startCluster } from '../support/cluster';
import { randomFrom } from '../support/database';

const SEED = Number(process.env.SEED ?? 1);
const ROUNDS = Number(process.env.ROUNDS ?? 3);
const WHOLE_ANSWER = 'word '.repeat(5);
/** The cluster's `fetch` fills in the port. */
const route = { url: 'http://127.0.0.1/agent' };

const eventually = (check) => vi.waitFor(check, { interval: 20, timeout: 20_000 });
const questionsOf = ({ messages }) => messages.filter(({ role }) => role === 'user').map(textOf);

describe.runIf(POSTGRES_BIN)('two instances on one database', { timeout: 60_000 }, () => {
  let cluster;
  const on = (index) => ({ fetch: cluster.fetchVia(() => index) });

  beforeAll(async () => {
    cluster = await startCluster();
    await cluster.ready();
  }, 60_000);
  afterEach(() => expect(cluster.crashes).toEqual([]));
  afterAll(() => cluster?.stop(), 60_000);

  async function inMidAnswer(config) {
    const tab = newTab(route, config);
    const turn = tab.say('endless');
    await eventually(() => expect(tab.answer).toContain('word'));
    return { tab, turn };
  }

  /** The chat is not locked: a new question gets a whole answer. */
  async function expectToGoOn(chat, index) {
    const tab = await eventually(() => openTab(route, chat, on(index)));
    await tab.say('still there?');
    expect(tab.error).toBeUndefined();
    expect(tab.answer).toBe(WHOLE_ANSWER);
    return openTab(route, chat, on(index));
  }

  test('SIGKILL in mid-answer keeps the question, and the other instance ends the turn and goes on', async () => {
    const balancer = { index: 0 };
    const { tab, turn } = await inMidAnswer({ fetch: cluster.fetchVia(() => balancer.index) });
    balancer.index = 1;
    await cluster.replace(0);
    await turn;
    expect(tab.error.message).toContain('The server stopped');
    expect(questionsOf(await expectToGoOn(tab, 1))).toEqual(['endless', 'still there?']);
  });

  test('SIGKILL in mid-tool leaves its outcome unknown, and nothing runs it again', async () => {
    const tab = await newTab(route, on(1)).say('pay slowly');
    const stale = await openTab(route, tab, on(0));
    await tab.addToolApprovalResponse({ id: tab.cards[0].approval.id, approved: true });
    await eventually(() => expect(cluster.runs()).toContain('pay slowly'));
    await cluster.replace(1);
    await stale.decide(stale.cards[0], { approved: true });
    await (await openTab(route, tab, on(0))).sendMessage();
    expect((await expectToGoOn(tab, 0)).cards[0].state).toBe('output-error');
    expect(cluster.runs().filter((bill) => bill === 'pay slowly')).toHaveLength(1);
  });

  test('a Stop crosses instances when their listening connections are cut, and they listen again', async () => {
    const { tab, turn } = await inMidAnswer(on(0));
    await eventually(async () => expect(await cluster.postgres.cutListeners()).toBeGreaterThan(0));
    await eventually(async () => expect(await cluster.postgres.cutListeners()).toBeGreaterThan(0));
    await cluster.fetchVia(() => 1)(`${route.url}/stop`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ data: { sessionId: tab.id } }),
    });
    await turn;
    expect(tab.lastMessage.metadata.genkit.stopped).toBe(true);
  });

  test('a turn lives through a restart of PostgreSQL, and all that was shown is stored', async () => {
    const { tab, turn } = await inMidAnswer(on(0));
    await cluster.postgres.restart('immediate');
    await tab.via.stop(tab.id);
    await turn;
    expect(textOf((await expectToGoOn(tab, 1)).messages[1])).toBe(tab.answer);
  });

  /** A user who loads the chat and does one thing, again and again. `accepted` has the questions that the server took. */
  function startUser(seed, isOver) {
    const { below, pick } = randomFrom(seed);
    const chat = { id: crypto.randomUUID(), accepted: [] };
    const config = { fetch: cluster.fetchVia(() => below(2)), reconnect: { initialDelayMs: 20 } };

    async function ask(tab, text) {
      const turn = tab.say(text);
      if (below(4) === 0) {
        await sleep(below(100));
        await tab.via.stop(chat.id).catch(() => {});
      }
      await turn;
      // An answer begins only once its question is stored.
      if (tab.lastMessage.role === 'assistant' && tab.lastMessage.parts.length > 0) {
        chat.accepted.push(text);
      }
    }
    async function approveInTwoTabs(tab, card) {
      const tabs = [tab, await openTab(route, chat, config)];
      await Promise.all(tabs.map((each) => each.addToolApprovalResponse({ id: card.approval.id, approved: true })));
      await sleep(0);
      await eventually(() => expect(tabs.filter(({ status }) => !['ready', 'error'].includes(status))).toHaveLength(0));
    }
    async function act(step) {
      const tab = await openTab(route, chat, config);
      const card = tab.cards.find(({ state }) => state === 'approval-requested');
      await (card ? approveInTwoTabs(tab, card) : ask(tab, `${pick(['pay', 'talk'])} ${seed}.${step}`));
    }
    async function keepActing() {
      for (let step = 0; !isOver.aborted; step++) {
        // A load fails while its instance or the database is down.
        await act(step).catch((error) => (error.name === 'GenkitChatError' ? sleep(100) : Promise.reject(error)));
      }
      return chat;
    }
    return keepActing();
  }

  test(`faults among busy users lose no question, repeat no tool and lock no chat (seed ${SEED})`, {
    timeout: 60_000 + ROUNDS * 10_000,
  }, async () => {
    const { below } = randomFrom(SEED);
    const faults = [
      () => cluster.replace(below(2)),
      () => cluster.postgres.restart(below(2) ? 'fast' : 'immediate'),
      () => cluster.postgres.cutListeners(),
    ];
    const over = new AbortController();
    const users = Promise.all([1, 2, 3, 4].map((user) => startUser(SEED * 100 + user, over.signal)));
    try {
      for (let round = 0; round < ROUNDS; round++) {
        await cluster.ready();
        const paid = cluster.runs().length;
        await eventually(() => expect(cluster.runs().length).toBeGreaterThan(paid));
        await sleep(below(2) * below(300));
        await faults[round % faults.length]();
      }
    } finally {
      over.abort();
    }

    const chats = await users;
    const { chats: listed } = await eventually(() => newTab(route, on(0)).via.listChats());
    for (const chat of chats) {
      const tab = await expectToGoOn(chat, below(2));
      const questions = questionsOf(tab);
      expect(questions.filter((text) => chat.accepted.includes(text))).toEqual(chat.accepted);
      expect(questions).toEqual([...new Set(questions)]);
      const paid = tab.cards.filter(({ state }) => state === 'output-available').map(({ input }) => input.bill);
      expect(cluster.runs()).toEqual(expect.arrayContaining(paid));
      expect(listed.some(({ id }) => id === chat.id)).toBe(questions.length > 1);
    }
    expect(cluster.runs()).toEqual([...new Set(cluster.runs())]);
    expect(chats.flatMap(({ accepted }) => accepted)).not.toEqual([]);
  });
});
