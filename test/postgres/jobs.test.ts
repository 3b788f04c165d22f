import { expect, test } from 'vitest';
import { hold, linesOf, request } from '../support/agent';
import { textOf, until } from '../support/chat';
import { failure, picture } from '../support/chat-requests';
import { newTab, untilStopped } from '../support/chat-server';
import { openHook } from '../support/hook-page';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';

async function serveJobs(script, options?) {
  const server = await serveWithDatabase(script, options);
  const id = crypto.randomUUID();
  const send = (input, more?) => server.chats.send(id, input, { agent: server.agent, ...auth('ann'), ...more });
  return { ...server, id, send, answerTo: async (...args) => (await send(...args)).answer };
}

test('a turn from server code appears at once on a live page', async () => {
  const pause = hold();
  const server = await serveJobs(['a1', ['One', pause, ' two']]);
  const page = await (await openHook(server, { ...ann, id: server.id, live: true })).say('q1');
  const turn = await server.send({ text: 'report', files: [picture], metadata: { from: 'cron' } });
  await page.shows('q1', 'a1', 'report', 'One');
  pause.release();
  expect(textOf(await turn.answer)).toBe('One two');
  await page.endsWith('q1', 'a1', 'report', 'One two');
  expect(page.messages.slice(2)).toMatchObject([{ metadata: { from: 'cron' } }, { id: (await turn.answer).id }]);
  expect(linesOf(server.prompts[1]).at(-1)).toBe('user: image/png | report');
});

test('a request id that comes again gives the first turn, at once or much later, on any instance', async () => {
  let count = 0;
  const server = await serveJobs(() => `a${++count}`);
  const { chats, agent } = await server.another();
  const again = () => chats.send(server.id, { text: 'hook' }, { agent, ...auth('ann'), requestId: 'delivery 1' });
  const turns = await Promise.all([again(), again(), server.send({ text: 'hook' }, { requestId: 'delivery 1' })]);
  for (let index = 0; index < 10; index++) {
    await server.answerTo({ text: 'other' });
  }
  const answers = await Promise.all([...turns, await again()].map(({ answer }) => answer));
  expect([answers.map(textOf), count]).toEqual([['a1', 'a1', 'a1', 'a1'], 11]);
});

test('server code approves a call once', async () => {
  const { answerTo, ran } = await serveJobs([request('pay', { sum: 5 }), 'Paid.']);
  const asked = await answerTo({ text: 'pay' }, { needsApproval: ['pay'] });
  expect(asked.parts.at(-1).state).toBe('approval-requested');
  const answers = [{ toolCallId: asked.parts.at(-1).toolCallId, approved: true }];
  const paid = await answerTo({ answers });
  expect([paid.id, textOf(paid)]).toEqual([asked.id, 'Paid.']);
  await expect(answerTo({ answers })).rejects.toMatchObject({ status: 'ABORTED' });
  expect(ran()).toEqual(['pay']);
});

test('a second click on an old approval does not answer what the tool has asked since', async () => {
  const paid = [];
  function wire(_, { interrupt }) {
    const sum = server.chats.currentCall().interrupt?.sum;
    return sum === 500 ? paid.push(sum) : interrupt({ sum: sum ? 500 : 5 });
  }
  const moreTools = (ai) => [ai.defineTool({ name: 'wire', description: '' }, async (...args) => wire(...args))];
  const server = await serveJobs([request('wire', {}), 'Sent.'], { agent: { moreTools } });
  const approvalOf = ({ parts, metadata }) => ({
    answers: [{ toolCallId: parts.at(-1).toolCallId, approved: true }],
    snapshotId: metadata.genkit.snapshotId,
  });
  const first = approvalOf(await server.answerTo({ text: 'go' }));
  const second = approvalOf(await server.answerTo(first));
  for (const stale of [first, { answers: first.answers }]) {
    await expect(server.send(stale)).rejects.toMatchObject({ status: 'ABORTED' });
  }
  expect([textOf(await server.answerTo(second)), paid]).toEqual(['Sent.', [500]]);
});

test('a filter that is undefined does not widen a search', async () => {
  const { chats } = await serveJobs([]);
  for (const filter of [{ owner: undefined }, { metadata: { team: undefined } }]) {
    await expect(chats.findChats(filter)).rejects.toMatchObject({ status: 'INVALID_ARGUMENT' });
  }
});

test('the answer tells of a failure and of a Stop', async () => {
  const pause = untilStopped();
  const { answerTo, send, chats, id } = await serveJobs([failure('UNAVAILABLE'), ['Once', pause]]);
  const error = expect.stringMatching(/^UNAVAILABLE/);
  expect(await answerTo({ text: 'q1' })).toMatchObject({ parts: [], metadata: { genkit: { error } } });
  const turn = await send({ text: 'q2' });
  await until(() => expect(pause.isReached).toBe(true));
  await chats.stop(id, auth('ann'));
  expect([textOf(await turn.answer), (await turn.answer).metadata.genkit.stopped]).toEqual(['Once', true]);
});

test.each([
  [{}, {}],
  [{ text: ' ' }, {}],
  [{ text: 5 }, {}],
  [{ answers: [] }, {}],
  [{ answers: [{ toolCallId: 'a', approved: undefined }] }, {}],
  [{ text: 'hi' }, { requestId: 'x'.repeat(257) }],
])('bad input %# is refused, and stores nothing', async (input, options) => {
  const { send, chats } = await serveJobs([]);
  await expect(send(input, options)).rejects.toMatchObject({ status: 'INVALID_ARGUMENT' });
  expect((await chats.findChats()).chats).toEqual([]);
});

test('the hooks hear of each turn once, with its own usage and outcome', async () => {
  const [starts, ends] = [[], []];
  const server = await serveWithDatabase(
    [request('pay', { sum: 5 }), 'Paid.', failure('UNAVAILABLE'), ['Once', untilStopped()]],
    {
      onTurnStart: ({ messages, answers }) => void starts.push([...messages.map(textOf), ...answers]),
      onTurnEnd: ({ outcome, usage, answer, auth: { userId } }) =>
        ends.push([outcome, usage.totalTokens, textOf(answer), userId]),
    },
  );
  const chat = await newTab(server, ann.config).say('pay');
  await chat.decide(chat.cards[0], { approved: true });
  await chat.say('fail');
  const turn = chat.say('story');
  await chat.shows('Once');
  await chat.via.deleteChat(chat.id);
  await Promise.all([turn, server.chats.drain()]);
  expect(starts).toEqual([['pay'], [{ toolName: 'pay', input: { sum: 5 }, kind: 'approve' }], ['fail'], ['story']]);
  expect(ends).toEqual([
    ['interrupted', 8, '', 'ann'],
    ['finished', 8, 'Paid.', 'ann'],
    ['failed', 0, '', 'ann'],
    ['stopped', expect.toSatisfy((tokens) => tokens > 0), 'Once', 'ann'],
  ]);
});

test('metadata is merged, limited, listed and searched', async () => {
  const { answerTo, chats, id } = await serveJobs(['Fine.'], {
    onTurnStart: () => ({ metadata: { project: 1, pin: true } }),
  });
  await answerTo({ text: 'Über 100% sure' });
  await chats.updateChat(id, { metadata: { pin: null, tags: ['a'] } }, auth('ann'));
  const tooLarge = chats.updateChat(id, { metadata: { notes: 'x'.repeat(8192) } }, auth('ann'));
  await expect(tooLarge).rejects.toMatchObject({ status: 'INVALID_ARGUMENT' });

  const found = async (filter) => (await chats.listChats(filter, auth('ann'))).chats.map(({ metadata }) => metadata);
  for (const filter of [{}, { metadata: { project: 1 } }, { search: 'über 100%' }]) {
    expect(await found(filter)).toEqual([{ project: 1, tags: ['a'] }]);
  }
  for (const filter of [{ metadata: { project: '1' } }, { metadata: { tags: [] } }, { search: 'b_r' }]) {
    expect(await found(filter)).toEqual([]);
  }
});
