import { compactHistory } from 'genkit-chat-transport/server';
import { expect, test } from 'vitest';
import { linesOf, request } from '../support/agent';
import { expectReloadToMatch, expectValidPrompts, failure, genkitOf } from '../support/chat-requests';
import { newTab, openTab, serveHandler } from '../support/chat-server';
import { observed } from '../support/database';
import { ann, serveWithDatabase } from '../support/postgres-server';

const long = (name) => `${name} ${'word '.repeat(80)}`;
const has = (prompt, text) => JSON.stringify(prompt).includes(text);

/** The model reports no usage, so a turn with a long question counts as about 100 tokens. */
async function serveCompacting(script = () => 'Fine.', { maxTokens = 400, summarise, use, own = [] } = {}) {
  const transcripts = [];
  const model = async ({ messages }) => {
    const text = summarise?.() ?? `notes ${transcripts.length + 1}`;
    transcripts.push(linesOf(messages).join('\n'));
    return { message: { role: 'model', content: [{ text }] }, usage: { inputTokens: 1000, outputTokens: 1 } };
  };
  const server = await serveWithDatabase((prompt) => [script(prompt), { usage: {} }].flat(), {
    use: [compactHistory({ maxTokens, model: 'summariser', instructions: 'Keep the names.', use }), ...own],
    agent: { system: 'Be kind.', moreTools: (ai) => ai.defineModel({ name: 'summariser' }, model) && [] },
  });
  return { ...server, transcripts, chat: newTab(server, ann.config) };
}

async function talkUntilCompacted(chat, prefix = 'q') {
  for (let count = 1; count === 1 || !genkitOf(chat).compacted; count++) {
    expect(count).toBeLessThan(8);
    await chat.say(long(`${prefix}${count}.`));
  }
}

test('older turns give way to a summary in the prompt, and stay on the screen', async () => {
  const { chat, prompts, transcripts, ...server } = await serveCompacting();
  await talkUntilCompacted(chat);
  expect(transcripts.join()).toMatch(/Keep the names.*q1\./s);
  expect(linesOf(prompts.at(-1))[0]).toBe('system: Be kind.');
  expect([has(prompts.at(-1), `notes ${transcripts.length}`), has(prompts.at(-1), 'q1.')]).toEqual([true, false]);
  expect(genkitOf(chat).usage.inputTokens).toBe(1000 * transcripts.length);
  await expectReloadToMatch(server, chat, ann.config);

  const made = transcripts.length;
  await chat.say('short');
  expect(transcripts).toHaveLength(made);
  expect(linesOf(prompts.at(-1)).slice(0, -2)).toEqual(linesOf(prompts.at(-2)));

  await talkUntilCompacted(chat, 'r');
  expect([has(transcripts[made], `notes ${made}`), has(transcripts[made], 'q1.')]).toEqual([true, false]);
});

test('a compacted turn reads nothing that the summary stands for', async () => {
  const { chat, another, connect, openStore } = await serveCompacting();
  await talkUntilCompacted(chat);
  const { db, sent } = observed(connect());
  const metered = await another(undefined, { store: openStore(db) });
  await newTab(metered, ann.config, { id: chat.id, messages: chat.messages }).say('short');
  expect([has(sent, 'notes '), has(sent, 'q1. word')]).toEqual([true, false]);
});

test('a call is never parted from its result', async () => {
  const script = (prompt) => (prompt.at(-1).role === 'user' ? request('identity', { value: long('result') }) : 'Fine.');
  const server = await serveCompacting(script, { maxTokens: 700 });
  await server.chat.say(...[1, 2, 3, 4, 5, 6].map(long));
  expect(server.transcripts).not.toHaveLength(0);
  expectValidPrompts(server);
});

test('an edit from before the summary does not use it', async () => {
  const { chat, prompts } = await serveCompacting();
  await talkUntilCompacted(chat);
  await chat.sendMessage({ text: 'edited', messageId: chat.messages[2].id });
  expect(linesOf(prompts.at(-1)).map((line) => line.slice(0, 9))).toEqual([
    'system: B',
    'user: q1.',
    'model: Fi',
    'user: edi',
  ]);
});

test('if the summariser fails, the turn goes on with the whole history', async () => {
  const { chat, prompts, errors } = await serveCompacting(undefined, { summarise: () => '' });
  await chat.say(...[1, 2, 3, 4, 5].map((count) => long(`q${count}.`)));
  expect([chat.error, genkitOf(chat).compacted, has(prompts.at(-1), 'q1.')]).toEqual([undefined, undefined, true]);
  expect(errors[0].message).toMatch(/summary that was empty/);
});

test('a refused prompt is compacted, and the summary is kept only if that helps', async () => {
  let refuses = () => false;
  const script = (prompt) => (refuses(prompt) ? failure('INVALID_ARGUMENT') : 'Fine.');
  const { chat, prompts } = await serveCompacting(script, { maxTokens: 100_000 });
  await chat.say(long('q1.'), long('q2.'), long('q3.'));
  refuses = () => true;
  expect((await chat.say('q4.')).error.message).toMatch(/^INVALID_ARGUMENT/);

  prompts.length = 0;
  refuses = (prompt) => has(prompt, 'q1.');
  await chat.say('q5.');
  expect([has(prompts[0], 'q1.'), has(prompts.at(-1), 'q4.'), genkitOf(chat).compacted]).toEqual([true, true, true]);
});

test('an unanswered question that a summary has passed is not stored again', async () => {
  let isDown = false;
  const { chat: laptop, ...server } = await serveCompacting(() => (isDown ? failure('UNAVAILABLE') : 'Fine.'));
  await laptop.say('hi');
  isDown = true;
  await laptop.say('unanswered');
  isDown = false;
  const phone = await openTab(server, laptop, ann.config);
  await talkUntilCompacted(phone);
  await laptop.say('back');
  expect((await openTab(server, laptop, ann.config)).lines).toEqual([...phone.lines, 'user: back', 'assistant: Fine.']);
});

test('a regenerate of the answer that compacted goes on from the summary before', async () => {
  const { chat, another, connect, openStore } = await serveCompacting();
  await talkUntilCompacted(chat);
  await talkUntilCompacted(chat, 'r');
  const { db, sent } = observed(connect());
  const tab = newTab(await another(undefined, { store: openStore(db) }), ann.config, {
    id: chat.id,
    messages: chat.messages,
  });
  await tab.regenerate();
  expect([genkitOf(tab).compacted, has(sent, 'q1. word')]).toEqual([true, false]);
});

test("the summariser's own middleware can keep text from it", async () => {
  const model = (given, context, next) => next(JSON.parse(JSON.stringify(given).replaceAll('q1.', '***')), context);
  const { chat, transcripts } = await serveCompacting(undefined, {
    use: [{ name: 'mask', instantiate: () => ({ model }) }],
  });
  await talkUntilCompacted(chat);
  expect([has(transcripts, '***'), has(transcripts, 'q1.')]).toEqual([true, false]);
});

const fact = { role: 'user', content: [{ text: 'fact' }] };
const noted = { role: 'model', content: [{ text: 'noted' }] };
const fine = { role: 'model', content: [{ text: 'Fine.' }] };
const isUser = ({ role }) => role === 'user';
const masked = ({ role, content }) => ({ role, content: [{ text: content[0].text.replace('q3', '***') }] });

const firstWordsOf = (prompt) => prompt.flatMap(({ content }) => content.map(({ text }) => text.split(' ')[0]));

/** Serves a custom agent, which makes its prompt from the history with `promptOf`. */
async function serveCustom(promptOf, script?) {
  const { ai, chats, model, prompts } = await serveCompacting(script);
  const agent = ai.defineCustomAgent({ name: 'searching', store: chats.store }, async (session, { sendChunk }) => {
    await session.run(async () => {
      const messages = promptOf(session.getMessages());
      const use = chats.middleware(compactHistory({ maxTokens: 400, model: 'summariser' }));
      await ai.generate({ model, messages, use, onChunk: (modelChunk) => sendChunk({ modelChunk }) });
    });
    return {};
  });
  return { prompts, chat: newTab(await serveHandler(chats.handler(agent)), ann.config) };
}

test.each([
  ['adds a message before the question', (all) => all.toSpliced(-1, 0, fact), ['This', 'fact', 'q3']],
  ['adds a message before the history', (all) => [fact, ...all], ['fact', 'This', 'q3']],
  ['leaves out its answers', (all) => [fact, ...all.filter(isUser)], ['fact', 'This', 'q3']],
  ['adds to its latest turns', (all) => all.slice(-3).toSpliced(-1, 0, fact), ['This', 'fact', 'q3']],
  ['begins with an answer', (all) => all.slice(-4).toSpliced(-3, 0, fact), ['This', 'fact', 'q3']],
  ['adds a message between a question and its answer', (all) => all.toSpliced(1, 0, fact), ['This', 'fact', 'q3']],
  ['rebuilds the question alone', (all) => all.with(-1, masked(all.at(-1))), ['This', '***']],
  ['adds a model message', (all) => all.toSpliced(-1, 0, noted), ['This', 'noted', 'q3']],
  ['adds an example with an answer that it has given', (all) => [fact, fine, ...all], ['fact', 'Fine.', 'This', 'q3']],
  [
    'adds such an example after the history',
    (all) => all.toSpliced(-1, 0, fact, fine),
    ['This', 'fact', 'Fine.', 'q3'],
  ],
  [
    'asks an old question again',
    (all) => [{ ...all.at(-1), role: 'system' }, ...all.with(-1, { ...fact, content: all[0].content })],
    ['q3', 'This', 'q1'],
  ],
])('a custom agent that %s keeps its own prompt in the turn that compacts', async (_, promptOf, firstWords) => {
  const { chat, prompts } = await serveCustom(promptOf);
  await chat.say(long('q1'), long('q2'), long('q3').repeat(5));
  expect([genkitOf(chat).compacted, firstWordsOf(prompts.at(-1))]).toEqual([true, firstWords]);
});

const wrapped = ({ role, content }) => ({ role, content: [{ text: `Question: ${content[0].text}` }] });
const withQuestions = (change) => (all) => all.flatMap((message) => (isUser(message) ? change(message) : message));

test.each([
  ['rebuilds its messages', (all) => all.map(masked), 5],
  ['wraps its questions', withQuestions(wrapped), 5],
  ['sends the question alone', (all) => all.slice(-1).map(masked), 1],
])(
  'a custom agent that %s keeps its whole prompt, and is shortened from its next turn on',
  async (_, promptOf, length) => {
    const { chat, prompts } = await serveCustom(promptOf);
    await chat.say(long('q1'), long('q2'), long('q3').repeat(5));
    expect([genkitOf(chat).compacted, prompts.at(-1).length]).toEqual([true, length]);
    await chat.say('more');
    expect(prompts.at(-1)).toHaveLength(Math.min(length, 4));
  },
);

test.each([
  ['before', (all) => [fact, ...all], ['fact', 'This', 'q3']],
  ['after', (all) => all.toSpliced(1, 0, fact), ['This', 'fact', 'q3']],
])(
  "an agent's message %s an old question stays, though it has that question's text in it",
  async (_, promptOf, words) => {
    let count = 0;
    const { chat, prompts } = await serveCustom(promptOf, () => `a${++count}`);
    await chat.say('act', long('q2'), long('q3').repeat(5));
    expect([genkitOf(chat).compacted, firstWordsOf(prompts.at(-1))]).toEqual([true, words]);
  },
);

test('a summary in mid-turn replaces the older turns, though middleware has rewritten their text', async () => {
  const generate = (envelope, context, next) =>
    next(JSON.parse(JSON.stringify(envelope).replaceAll('secret', '***')), context);
  const script = (prompt) =>
    prompt.at(-1).role === 'user' ? [{ text: 'A secret' }, request('identity', { value: long('result') })] : 'Fine.';
  const server = await serveCompacting(script, {
    maxTokens: 600,
    summarise: () => 'notes of a secret',
    own: [{ name: 'mask', instantiate: () => ({ generate }) }],
  });
  await server.chat.say(...Array.from({ length: 8 }, (_, index) => `secret ${index + 1}`));
  const compacted = server.prompts.find((prompt) => has(prompt, 'notes '));
  expect([compacted.at(-1).role, has(compacted, '*** 1'), has(compacted, 'skipped')]).toEqual(['tool', false, false]);
  const summaryCounts = server.prompts.map((prompt) => prompt.filter(({ content }) => has(content, 'notes ')).length);
  expect(Math.max(...summaryCounts)).toBe(1);
  expectValidPrompts(server);
});
