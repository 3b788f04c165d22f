import { expect, onTestFinished, test, vi } from 'vitest';
import { genkitBeta, hold, linesOf, request, responsesIn } from '../support/agent';
import { textOf, until } from '../support/chat';
import { as, newTab, untilStopped } from '../support/chat-server';
import { observed } from '../support/database';
import { openHook } from '../support/hook-page';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';

const never = () => new Promise(() => {});

/** Instances with an idempotent tool `refund`, whose first run never ends. `crash` kills one and ages its heartbeat. */
async function serveRecovering(script, options?) {
  const runs = [];
  const config = { name: 'refund', description: '', inputSchema: genkitBeta.z.any(), metadata: { idempotent: true } };
  const refund = async ({ asks }, { resumed, interrupt, context }) => {
    if (asks && !resumed) {
      interrupt();
    }
    const { key } = first.chats.currentCall();
    return runs.push({ key, resumed, auth: context.auth, body: context.body }) === 1 ? never() : 'receipt';
  };
  const agent = { moreTools: (ai) => [ai.defineTool(config, refund)], ...options?.agent };
  const first = await serveWithDatabase(script, { recovery: true, ...options, agent });
  const id = crypto.randomUUID();
  const store = first.openStore();
  async function crash(instance, agoMs = 60_000) {
    instance.kill();
    await instance.lastCalls();
    const { snapshotId } = await store.getSnapshot({ sessionId: id });
    const heartbeatAt = new Date(Date.now() - agoMs).toISOString();
    await store.saveSnapshot(snapshotId, (current) => ({ ...current, heartbeatAt }));
  }
  const send = ({ chats, agent: own }, input = { text: 'go' }, more?) =>
    chats.send(id, input, { agent: own, ...auth('ann'), requestId: JSON.stringify(input), ...more });
  const answerOn = async (...args) => (await send(...args)).answer;
  return { first, another: first.another, id, runs, crash, send, answerOn };
}

/** A `fetch` that goes to whichever instance `current()` gives. */
const balanced = (current) => (url, init) => fetch(current().origin + new URL(url).pathname, init);

test('a page sees its answer go on after a crash, without the words that were cut off', async () => {
  const { first, another, id, crash } = await serveRecovering([
    ['Looking. ', request('identity', {})],
    ['Cut', never],
  ]);
  let instance = first;
  const config = { ...as('ann'), fetch: balanced(() => instance), reconnect: { initialDelayMs: 2, maxAttempts: 12 } };
  const page = await openHook(first, { id, config });
  page.send('go');
  await page.shows('go', 'Looking. Cut');
  instance = await another(['Whole.']);
  await crash(first);
  await page.endsWith('go', 'Looking. Whole.');
  expect([page.errors, instance.ran()]).toEqual([[], []]);
  expect(instance.prompts.map(linesOf)).toEqual([linesOf(first.prompts[1])]);
});

test('one instance takes a dead turn, and a plain tool that had started is not run again', async () => {
  const inTool = hold();
  const { first, another, crash, send, answerOn } = await serveRecovering([request('identity', {})], {
    agent: { beforeTool: inTool },
  });
  await send(first);
  await inTool.reached;
  await crash(first);
  const others = [await another(['Done.']), await another(['Done.'])];
  expect((await Promise.all(others.map(({ chats }) => chats.recover()))).sort()).toEqual([0, 1]);
  const answer = await answerOn(others[0]);
  expect(answer.parts[1]).toMatchObject({
    state: 'output-error',
    resultProviderMetadata: { genkit: { outcome: 'unknown' } },
  });
  expect([textOf(answer), others.flatMap(({ prompts }) => prompts).length]).toEqual(['Done.', 1]);
});

test.each([
  ['was approved', true, { toolApproved: true }],
  ['needed no approval', false, undefined],
])('an idempotent tool that %s runs again as it first did, for its sender', async (_, asks, resumed) => {
  const authOf = (userId) => ({ userId, role: 'clerk' });
  const { first, another, runs, crash, send, answerOn } = await serveRecovering([request('refund', { asks })], {
    recovery: { authOf },
  });
  const approve = ({ parts }) => ({ answers: [{ toolCallId: parts[1].toolCallId, approved: true }] });
  const input = asks ? approve(await answerOn(first)) : undefined;
  await send(first, input, { body: { plan: 'pro' } });
  await until(() => expect(runs).toHaveLength(1));
  await crash(first);
  const next = await another(['Done.']);
  expect((await answerOn(next, input)).parts[1].output).toBe('receipt');
  expect(runs[1]).toEqual({ key: runs[0].key, resumed, auth: authOf('ann'), body: { plan: 'pro' } });
  expect(responsesIn(next.prompts[0])).toMatchObject([{ output: 'receipt' }]);
});

test('without recovery, it runs again when the user goes on', async () => {
  const { first, another, id, runs, crash, send } = await serveRecovering([request('refund', {})], { recovery: false });
  await send(first);
  await until(() => expect(runs).toHaveLength(1));
  await crash(first);
  const page = await openHook(await another(['Done.']), { ...ann, id });
  expect(page.cards[0].state).toBe('output-error');
  await page.hook.retry();
  await page.endsWith('go', 'Done.');
  expect([page.cards[0].output, runs[1].key]).toEqual(['receipt', runs[0].key]);
});

test.each([
  ['it has been dead for an hour', 3_700_000, true],
  ['its sender has been removed', 60_000, { authOf: () => null }],
  ['it has used up its attempts', 60_000, { maxAttempts: 0 }],
])('a turn fails, and onTurnEnd hears of it, if %s', async (_, agoMs, recovery) => {
  const { first, another, runs, crash, send, answerOn } = await serveRecovering([request('refund', {})]);
  await send(first);
  await until(() => expect(runs).toHaveLength(1));
  await crash(first, agoMs);
  const ends = [];
  const next = await another([], {
    recovery,
    onTurnEnd: ({ outcome, auth: { userId } }) => ends.push([outcome, userId]),
  });
  expect(await next.chats.recover()).toBe(0);
  expect((await answerOn(next)).metadata.genkit.error).toMatch(/server stopped/);
  await next.chats.drain();
  expect([runs.length, ends]).toEqual([1, [['failed', 'ann']]]);
});

test('a turn that kills every instance is given up after three takeovers', async () => {
  const { first, another, crash, send } = await serveRecovering(() => never);
  await send(first);
  const taken = [];
  for (let instance = first; taken.length < 4; ) {
    await until(() => expect(instance.prompts).toHaveLength(1));
    await crash(instance);
    instance = await another();
    taken.push(await instance.chats.recover());
  }
  expect(taken).toEqual([1, 1, 1, 0]);
});

test('a drain lets running turns end, and the transport takes a new one to another instance', async () => {
  const pause = hold();
  const { first, another, send } = await serveRecovering([['One', pause, ' two']]);
  const turn = await send(first);
  const draining = first.chats.drain({ timeoutMs: Infinity });
  const instances = [first, await another(['Elsewhere.'])];
  const chat = await newTab(first, { ...as('ann'), fetch: balanced(() => instances.shift()) }).say('hi');
  pause.release();
  await draining;
  expect([textOf(await turn.answer), chat.answer]).toEqual(['One two', 'Elsewhere.']);
  await expect(send(first, { text: 'late' })).rejects.toMatchObject({ status: 'UNAVAILABLE' });
});

test.each([
  ['is taken over at once, at the cost of no attempt', { maxAttempts: 0 }, ['Whole.', undefined]],
  ['fails with all that was shown, without recovery', false, ['Once', expect.stringMatching(/server stopped/)]],
])('a turn that outlasts a drain %s', async (_, recovery, expected) => {
  const pause = untilStopped();
  const { first, another, send, answerOn } = await serveRecovering([['Once', pause]], { recovery });
  await send(first);
  await until(() => expect(pause.isReached).toBe(true));
  await first.chats.drain({ timeoutMs: 1 });
  expect(await first.chats.recover()).toBe(0);
  const answer = await answerOn(await another(['Whole.']));
  expect([textOf(answer), answer.metadata.genkit.error]).toEqual(expected);
});

test('a turn that was stopped is not taken over, though its instance died before it ended', async () => {
  const { first, another, id, runs, crash } = await serveRecovering([request('refund', {})]);
  const chat = newTab(first, ann.config, { id });
  void chat.say('go');
  await until(() => expect(runs).toHaveLength(1));
  void chat.via.stop(id).catch(() => {});
  const stored = async () => (await first.store.getSnapshot({ sessionId: id })).state.genkitChat.turn;
  await until(async () => expect((await stored()).isStopRequested).toBe(true));
  await crash(first);
  const { chats, agent } = await another([]);
  expect(await chats.recover()).toBe(0);
  expect((await chats.loadChat(id, { agent, ...auth('ann') })).messages[1].metadata.genkit.stopped).toBe(true);
});

test('going on from an approved call is an approval, which onTurnStart can refuse', async () => {
  const { first, another, id, runs, crash, send, answerOn } = await serveRecovering(
    [request('refund', { asks: true })],
    { recovery: false },
  );
  await send(first, { answers: [{ toolCallId: (await answerOn(first)).parts[1].toolCallId, approved: true }] });
  await until(() => expect(runs).toHaveLength(1));
  await crash(first);
  const seen = [];
  const onTurnStart = ({ answers }) => seen.push(...answers) && Promise.reject(new Error('not by you'));
  await (await openHook(await another([], { onTurnStart }), { ...ann, id })).hook.retry();
  expect([seen, runs.length]).toEqual([[{ toolName: 'refund', input: { asks: true }, kind: 'approve' }], 1]);
});

test('a tool that the next release no longer calls idempotent is not run again', async () => {
  const { first, another, runs, crash, send, answerOn } = await serveRecovering([request('refund', {})]);
  await send(first);
  await until(() => expect(runs).toHaveLength(1));
  await crash(first);
  const moreTools = (ai) => [ai.defineTool({ name: 'refund', description: '' }, async () => runs.push('again'))];
  const { parts } = await answerOn(await another(['Done.'], { agent: { moreTools } }));
  expect([parts[1].resultProviderMetadata.genkit.outcome, runs.length]).toEqual(['unknown', 1]);
});

test('a result that comes after a drain, and before the takeover, is kept', async () => {
  const inTool = hold();
  const { first, another, id, send, answerOn } = await serveRecovering([request('identity', { value: 'receipt' })], {
    agent: { beforeTool: inTool },
  });
  await send(first);
  await inTool.reached;
  await first.chats.drain({ timeoutMs: 1 });
  inTool.release();
  await until(async () =>
    expect(responsesIn((await first.store.getSnapshot({ sessionId: id })).state.messages)[0].output).toBe('receipt'),
  );
  expect((await answerOn(await another(['Done.']))).parts[1].output).toBe('receipt');
  expect(first.errors).toEqual([]);
});

test('no turn and no takeover begins once a drain is over', async () => {
  const [starting, asking] = [hold(), hold()];
  const { first, another, crash, send } = await serveRecovering(() => never);
  await send(first);
  await crash(first);
  const authOf = (userId) => asking().then(() => ({ userId }));
  const { chats, agent, prompts } = await another([], { onTurnStart: starting, recovery: { authOf } });
  const late = [
    chats.recover(),
    chats.send(crypto.randomUUID(), { text: 'hi' }, { agent, ...auth('ann') }).catch(({ status }) => status),
  ];
  await Promise.all([starting.reached, asking.reached]);
  await chats.drain({ timeoutMs: 1 });
  starting.release();
  asking.release();
  expect([await Promise.all(late), prompts]).toEqual([[0, 'UNAVAILABLE'], []]);
});

test('onTurnEnd hears once of a turn that was given up and deleted while its instance was cut off', async () => {
  const ends = [];
  const { first, another, id, send } = await serveRecovering([], {
    recovery: false,
    heartbeatMs: 100,
    onTurnEnd: ({ outcome }) => ends.push(outcome),
  });
  let outage;
  const cutOff = await another([['Once', untilStopped()]], {
    store: first.openStore(observed(first.connect(), () => outage?.()).db),
  });
  await send(cutOff);
  outage = hold();
  await until(async () => {
    await first.chats.recover();
    expect(ends).toEqual(['failed']);
  });
  await first.chats.deleteChat(id, auth('ann'));
  outage.release();
  await cutOff.chats.drain();
  expect(ends).toEqual(['failed']);
});

test('onTurnEnd hears once of such a turn, though the reply to a heartbeat has only just come', async () => {
  const ends = [];
  const { first, another, id, send } = await serveRecovering([], {
    recovery: false,
    heartbeatMs: 100,
    onTurnEnd: ({ outcome }) => ends.push(outcome),
  });
  const [reply, outage] = [hold(), hold()];
  let link = 'whole';
  function cutAtHeartbeat(sql) {
    if (link === 'frayed' && sql.includes('update genkit_chat_snapshots')) {
      link = 'cut';
      return reply();
    }
    return link === 'cut' && outage();
  }
  const cutOff = await another([['Once', untilStopped()]], {
    store: first.openStore(observed(first.connect(), undefined, cutAtHeartbeat).db),
  });
  await send(cutOff);
  link = 'frayed';
  await reply.reached;
  await until(async () => {
    await first.chats.recover();
    expect(ends).toEqual(['failed']);
  });
  await first.chats.deleteChat(id, auth('ann'));
  reply.release();
  await new Promise(setImmediate);
  outage.release();
  await cutOff.chats.drain();
  expect(ends).toEqual(['failed']);
});

test.each([
  ['before', -500],
  ['after', 60_000],
])('a tab that reconnects %s its turn is given up hears why, though no stream was stored', async (_, silentMs) => {
  const { first, another, id, crash } = await serveRecovering([], { recovery: false, heartbeatMs: 200 });
  const dying = await another([['Once', never]], { streamManager: { open: () => Promise.reject(new Error('down')) } });
  const comingBack = hold();
  let via = fetch;
  const tab = newTab(dying, { ...as('ann'), fetch: (...request) => via(...request) }, { id });
  const turn = tab.say('go');
  await until(() => expect(tab.answer).toBe('Once'));
  via = (...request) => comingBack().then(() => balanced(() => first)(...request));
  await crash(dying, silentMs);
  comingBack.release();
  await turn;
  expect([tab.answer, tab.error.message]).toEqual(['Once', expect.stringMatching(/server stopped/)]);
});

test('supervise recovers a turn that nobody looks at', async () => {
  const { first, another, crash, send } = await serveRecovering(() => never);
  await send(first);
  await crash(first);
  const { chats, prompts } = await another(['Done.'], { heartbeatMs: 50 });
  onTestFinished(chats.supervise());
  await until(() => expect(prompts).toHaveLength(1));
});

test('undoing supervise leaves no timer or listener', async () => {
  const { chats } = await serveWithDatabase([], { recovery: true });
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  // Nothing is awaited from here on, since turns of other tests hold and release the signal too.
  const listeners = process.rawListeners('SIGTERM');
  const undo = chats.supervise();
  expect(vi.getTimerCount()).toBe(1);
  undo();
  expect([vi.getTimerCount(), process.rawListeners('SIGTERM')]).toEqual([0, listeners]);
});

test('while the only instance is replaced in mid-answer, the hook is reconnecting and has no error', async () => {
  const server = await serveWithDatabase([['Once', hold()]], { recovery: true });
  const successor = await server.another(['Once upon a time.']);
  let origin = server.origin;
  const config = {
    ...as('ann'),
    reconnect: { initialDelayMs: 2, maxAttempts: 100 },
    fetch: async (url, init) =>
      origin ? fetch(url.replace(server.origin, origin), init) : new Response('', { status: 502 }),
    onError: (error) => page.errors.push(error),
  };
  const page = await openHook(server, { config });
  void page.send('story');
  await page.shows('story', 'Once');
  origin = undefined;
  await server.chats.drain({ timeoutMs: 0 });
  await page.has({ isReconnecting: true, status: 'submitted' });
  origin = successor.origin;
  await page.endsWith('story', 'Once upon a time.');
  expect(page.errors).toEqual([]);
});
