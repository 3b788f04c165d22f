// `chats.createChat`.
import { validateUIMessages } from 'ai';
import { describe, expect, test } from 'vitest';
import { genkitBeta, linesOf, request, responsesIn, viaJson } from '../support/agent';
import { expectValidPrompts, failure, picture } from '../support/chat-requests';
import { newTab, openTab, serveChats } from '../support/chat-server';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';
import { agentOn, anthropic, gemini, openAi } from '../support/vendors';

const STEP = { type: 'step-start' };
const text = (words) => ({ type: 'text', text: words });
const user = (id, ...parts) => ({ id, role: 'user', parts: parts.length > 0 ? parts : [text(id)] });
const assistant = (id, ...parts) => ({ id, role: 'assistant', parts: parts.length > 0 ? parts : [text(id)] });
const card = (name, toolCallId, state, fields?) => ({
  type: `tool-${name}`,
  toolCallId,
  state,
  input: { sum: 5 },
  ...fields,
});
const SHOWN = 'type text url mediaType filename sourceId title data toolName toolCallId input output errorText'.split(
  ' ',
);
const contentOf = (messages) =>
  viaJson(
    messages.map(({ id, role, metadata, parts }) => ({
      ...{ id, role, metadata: { ...metadata, genkit: undefined } },
      parts: parts
        .filter(({ type }) => type !== 'step-start')
        .map((part) => [...SHOWN.map((field) => part[field]), part.toolCallId && part.state, part.approval?.reason]),
    })),
  );

async function serveImports(script = () => 'Fine.', options?) {
  const server = await serveWithDatabase(script, options);
  const id = crypto.randomUUID();
  const caller = (userId = 'ann') => ({ agent: server.agent, ...auth(userId), needsApproval: ['pay'] });
  const create = (content, chatId = id, userId = undefined) => server.chats.createChat(chatId, content, caller(userId));
  const load = (chatId = id, page = {}) => server.chats.loadChat(chatId, { ...caller(), ...page });
  return { ...server, id, create, load, open: (chatId = id) => openTab(server, { id: chatId }, ann.config) };
}

const ROWS = [
  assistant('welcome'),
  { ...user('q1', { ...picture, filename: 'dot.png' }, text('Look')), metadata: { sentAt: 7 } },
  {
    ...assistant(
      'a1',
      { type: 'data-status', id: 's', data: 'HIDDEN' },
      STEP,
      { type: 'reasoning', text: 'HIDDEN thought' },
      text('One.'),
      { type: 'source-url', sourceId: 's1', url: 'https://example.com', title: 'HIDDEN' },
      text('Two.'),
      card('forecast', 'c1', 'output-available', { output: { degrees: 4 } }),
      card('crash', 'c2', 'output-error', { errorText: 'offline' }),
      { ...card('', 'c3', 'output-available', { output: 0 }), type: 'dynamic-tool', toolName: 'search' },
      { type: 'data-artifact', data: 'HIDDEN' },
      STEP,
      card('pay', 'c4', 'output-available', { output: 'paid', approval: { id: 'x', approved: true, reason: 'Fine' } }),
      card('pay', 'c5', 'output-denied', { approval: { id: 'y', approved: false, reason: 'Too much' } }),
      STEP,
      text('Three.'),
    ),
    metadata: { model: 'old', purpose: 'output' },
  },
  assistant('reminder'),
  user('unanswered'),
  user('q2'),
  assistant('a2', card('question', 'c6', 'input-available')),
  user('q3'),
  assistant('a3', card('forecast', 'c7', 'output-available', { output: 1 }), text('No steps.')),
];

test('a load gives the messages back, also in pages, and the model gets the conversation', async () => {
  const { create, load, open, id, prompts } = await serveImports();
  await create({ messages: ROWS });
  const { messages } = await load();
  await validateUIMessages({ messages: viaJson(messages) });
  expect(contentOf(messages)).toEqual(contentOf(ROWS));
  const last = await load(id, { limit: 2 });
  expect([...(await load(id, { before: last.olderCursor })).messages, ...last.messages].map((each) => each.id)).toEqual(
    ROWS.map((each) => each.id),
  );

  await (await open()).say('q4');
  expectValidPrompts({ prompts });
  expect(linesOf(prompts[0]).join('\n')).toMatch(
    /model: welcome.*dot.png.*Look.*One.*degrees.*offline.*"paid".*Too much.*Three.*reminder.*unanswered.*skipped.*tool: 1\nmodel: No steps/s,
  );
  expect(JSON.stringify(prompts)).not.toContain('HIDDEN');
});

test.each([anthropic, gemini, openAi])(
  '$name takes an imported chat, also one that begins with a call',
  async (serveVendor) => {
    const vendor = await serveVendor([[{ text: 'Fine.' }]]);
    const server = await serveChats([], { agent: agentOn(vendor) });
    const messages = [
      assistant('first', card('forecast', 'c1', 'output-available', { output: 1, input: 'text' })),
      ...ROWS,
    ];
    const id = crypto.randomUUID();
    await server.chats.createChat(id, { messages }, { agent: server.agent });
    const tab = await (await openTab(server, { id })).say('q4');
    expect([tab.answer, vendor.faults, new Set(tab.cards.map(({ toolCallId }) => toolCallId)).size]).toEqual([
      'Fine.',
      [],
      8,
    ]);
    expect(vendor.lastBody()).toContain('The chat begins');
  },
);

test('the last message waits on its open calls, and one that may have run is never run again', async () => {
  const { create, open, prompts, ran, chats } = await serveImports();
  const approval = (id, approved?) => ({ approval: { id, approved } });
  const calls = [
    card('identity', 'a', 'approval-requested', approval('a')),
    card('identity', 'b', 'approval-responded', approval('b', true)),
    card('question', 'c', 'input-available'),
  ];
  await create({ messages: [user('q1'), assistant('a1', STEP, ...calls)] });
  expect((await chats.listChats({}, auth('ann'))).chats[0].status).toBe('waiting');
  const tab = await open();
  await tab.decide(tab.cards[0], { approved: true });
  await tab.respond(tab.cards[2], { output: 'blue' });
  expect([tab.answer, ran(), responsesIn(prompts[0]).map(({ output }) => output)]).toEqual([
    'Fine.',
    ['identity'],
    [null, { error: expect.stringContaining('may have run') }, 'blue'],
  ]);
});

test('an edit of the first question keeps the imported state', async () => {
  const { create, open, load } = await serveImports();
  const state = { custom: { notes: ['kept'] }, artifacts: [{ name: 'a.md', parts: [{ text: 'kept' }] }] };
  await create({ messages: [user('q1'), assistant('a1')], ...state });
  await (await open()).sendMessage({ text: 'edited', messageId: 'q1' });
  expect(await load()).toMatchObject({
    ...state,
    messages: [{ parts: [text('edited')] }, { metadata: { genkit: { version: { index: 1, count: 2 } } } }],
  });
});

test("a fork has its own files: the user's, a tool's, and a written one that the model never gets", async () => {
  const draw = async () => {
    server.chats.write({ type: 'file', url: 'data:text/csv,HIDDEN', mediaType: 'text/csv', filename: 'a.csv' });
    return { output: 1, content: [{ media: { url: 'data:image/gif;base64,BBBB', contentType: 'image/gif' } }] };
  };
  const moreTools = (ai) => [ai.defineTool({ name: 'draw', description: '', multipart: true }, draw)];
  const server = await serveImports([request('draw', {}), 'Drawn.', 'Fine.'], { hasFiles: true, agent: { moreTools } });
  const { id, create, load, open, prompts, chats } = server;
  await newTab(server, ann.config, { id }).sendMessage({ text: 'Draw', files: [picture] });
  const fork = crypto.randomUUID();
  await create(await load(), fork);
  await chats.deleteChat(id, auth('ann'));
  const tab = await (await open(fork)).say('And?');
  const files = tab.messages.flatMap(({ parts }) => parts).filter(({ type }) => type === 'file');
  const sizes = await Promise.all(files.map(async (file) => [file.filename, (await tab.via.fetchFile(file)).size]));
  expect(sizes).toEqual([
    [undefined, 3],
    ['a.csv', 6],
    [undefined, 3],
  ]);
  expect([responsesIn(prompts[2])[0].content, JSON.stringify(prompts).includes('HIDDEN')]).toEqual([
    responsesIn(prompts[1])[0].content,
    false,
  ]);
});

test("a fork leaves each tool's file with that tool", async () => {
  const snap = async ({ name }) => ({ output: name, content: [{ media: { url: `data:image/gif;base64,${name}` } }] });
  const moreTools = (ai) => [ai.defineTool({ name: 'snap', description: '', multipart: true }, snap)];
  const calls = ['AAAA', '////'].map((name) => request('snap', { name }));
  const { id, create, load, open, prompts } = await serveImports([calls, 'Both.', 'Fine.'], { agent: { moreTools } });
  await (await open(id)).say('Snap');
  const fork = crypto.randomUUID();
  await create(await load(), fork);
  await (await open(fork)).say('And?');
  expect(
    responsesIn(prompts[2]).map(({ content }) => content.flatMap(({ media }) => media?.url.slice(-4) ?? [])),
  ).toEqual([['AAAA'], ['////']]);
});

test('a fork that ends with a skipped call does not open it again', async () => {
  const { id, create, load, open } = await serveImports([request('pay', { sum: 1 }), 'Fine.']);
  await (await open(id)).say('Pay', 'Never mind');
  await create({ messages: (await load()).messages.slice(0, 2) }, 'fork');
  const { info, messages } = await load('fork');
  expect([info.status, messages[1].parts.at(-1).callProviderMetadata.genkit.skipped]).toEqual(['idle', true]);
});

test('an imported chat gets past the question and the result that its model refuses, and keeps the others', async () => {
  const results = ['poison', 'bread'].map((output) => card('identity', output, 'output-available', { output }));
  const { create, open, prompts } = await serveImports((prompt) =>
    /poison/.test(linesOf(prompt).join()) ? failure('INVALID_ARGUMENT') : 'Fine.',
  );
  await create({ messages: [user('poison'), assistant('a0'), user('q1'), assistant('a1', ...results, text('Read.'))] });
  expect((await (await open()).say('q2')).answer).toBe('Fine.');
  expect(linesOf(prompts.at(-1)).join('\n')).toMatch(/left out.*\n.*\nuser: q1\n.*\ntool: .*left out.*"bread"/);
});

test('a fork gets past results that its model has refused together', async () => {
  const results = ['big', 'big too'].map((output) => card('identity', output, 'output-available', { output }));
  const { create, open } = await serveImports((prompt) =>
    responsesIn(prompt).every(({ output }) => /^big/.test(output)) ? failure('INVALID_ARGUMENT') : 'Fine.',
  );
  const answer = { ...assistant('a1', ...results, text('Read.')), metadata: { genkit: { v: 1, refused: 'all' } } };
  await create({ messages: [user('q1'), answer] });
  expect((await (await open()).say('q2')).answer).toBe('Fine.');
});

describe('after 60 imported turns', () => {
  async function askAfterImport(script) {
    const { create, open, load, prompts } = await serveImports(script);
    const turnOf = (_, n) => [user(`q${n}`, ...(n === 7 ? [picture] : []), text(`q${n}`)), assistant(`a${n}`)];
    await create({ messages: Array.from({ length: 60 }, turnOf).flat() });
    const tab = await (await open()).say('next');
    const marks = (await load()).messages.flatMap(({ id, metadata }) =>
      metadata?.genkit?.refused ? `${id}: ${metadata.genkit.refused}` : [],
    );
    return { tab, marks, prompts, open };
  }
  const countQuestions = (prompt) => linesOf(prompt).filter((line) => /q\d+$/.test(line)).length;

  test.each(['INVALID_ARGUMENT', 'INTERNAL'])('only what the model refuses with %s is marked', async (status) => {
    const isBad = (prompt) => linesOf(prompt).includes('user: q23') || JSON.stringify(prompt).includes('"media"');
    const { tab, marks, prompts, open } = await askAfterImport((prompt) => (isBad(prompt) ? failure(status) : 'Fine.'));
    expect([tab.answer, marks]).toEqual(['Fine.', ['q7: files', 'q23: all']]);
    expect(prompts.splice(0).length).toBeLessThan(30);
    expect([(await (await open()).say('more')).answer, prompts.length]).toEqual(['Fine.', 1]);
  });

  test.each([
    ['a window with room for 20 questions', 10, (prompt) => countQuestions(prompt) > 20],
    ['a window with room for one', 15, (prompt) => countQuestions(prompt) > 1],
    ['a window with room for none', 35, (prompt) => countQuestions(prompt) > 0],
    ['an outage that comes and goes', 10, (_, call) => call < 3 || call > 4],
  ])('%s, in unknown words, marks nothing in fewer than %i calls', async (_, most, fails) => {
    let calls = 0;
    const { tab, marks } = await askAfterImport((prompt) => (fails(prompt, ++calls) ? failure('INTERNAL') : 'Fine.'));
    expect([tab.status, marks]).toEqual(['error', []]);
    expect(calls).toBeLessThan(most);
  });

  test('a refusal that passes marks nothing', async () => {
    let calls = 0;
    const { tab, marks } = await askAfterImport(() => (++calls < 3 ? failure('INVALID_ARGUMENT') : 'Fine.'));
    expect([tab.answer, marks]).toEqual(['Fine.', []]);
  });
});

test('a data part that the SDK has stored with `transient: false` stays', async () => {
  const { create, load } = await serveImports();
  await create({ messages: [user('q1'), assistant('a1', { type: 'data-note', data: 1, transient: false })] });
  expect((await load()).messages[1].parts[0]).toEqual({ type: 'data-note', data: 1 });
});

test('after a first question with nothing for the model, the prompt still begins with a user', async () => {
  const { create, open, prompts } = await serveImports();
  await create({ messages: [user('q1', { type: 'data-form', data: 1 }), assistant('a1')] });
  const tab = await (await open()).say('q2');
  expect(tab.messages.slice(0, 2).map(({ id }) => id)).toEqual(['q1', 'a1']);
  expect(linesOf(prompts[0])).toEqual(['user: [The chat begins.]', 'model: a1', 'user: q2']);
});

test('a store without a list keeps the title through later turns', async () => {
  const { chats, agent } = await serveChats(['Fine.']);
  await chats.createChat('old', { title: 'Mine', messages: [user('q1'), assistant('a1')] }, { agent });
  await (await chats.send('old', { text: 'q2' }, { agent })).answer;
  expect((await chats.loadChat('old', { agent })).info.title).toBe('Mine');
});

test.each([
  ['postgresStore', (store) => store],
  ['a store that wraps it', (store) => ({ ...store, getSnapshot: (lookup) => store.getSnapshot(lookup) })],
])('the list has its title, its time and its metadata, on %s', async (_, wrap) => {
  const { another, openStore } = await serveImports();
  const { chats, agent } = await another(undefined, { store: wrap(openStore()) });
  const entry = { title: 'Old', updatedAt: '2020-01-02T03:04:05.000Z', metadata: { from: 'legacy' } };
  await chats.createChat('old', { ...entry, messages: [user('q1')] }, { agent, ...auth('ann') });
  expect((await chats.listChats({}, auth('ann'))).chats).toEqual([
    { id: 'old', agent: 'agent', status: 'idle', ...entry },
  ]);
});

test('of several imports under one id one wins whole, and a deleted id can be used again', async () => {
  const { create, load, id, chats } = await serveImports();
  const attempt = (name) =>
    create({ title: name, metadata: { name }, messages: [user(name)] }).then(
      () => name,
      ({ status }) => status,
    );
  const [winner, ...others] = (await Promise.all(['a', 'b', 'c'].map(attempt))).sort((a, b) => a.length - b.length);
  expect(others).toEqual(['ALREADY_EXISTS', 'ALREADY_EXISTS']);
  expect(await load()).toMatchObject({
    messages: [{ id: winner }],
    info: { title: winner, metadata: { name: winner } },
  });
  await chats.deleteChat(id, auth('ann'));
  await expect(create({ messages: [{}] })).rejects.toThrow('messages[0]');
  await expect(load()).rejects.toMatchObject({ reason: 'deleted' });
  expect([await attempt('d'), (await load()).info.title]).toEqual(['d', 'd']);
});

describe('nothing is stored of', () => {
  const second = (message) => ({ messages: [user('q1', picture), message] });
  test.each([
    ['a system message', second({ ...user('s'), role: 'system' }), /messages\[1\].*system/],
    ['a repeated id', second(assistant('q1')), /messages\[1\].*same id/],
    ['a part without its text', second(assistant('a1', { type: 'text' })), /messages\[1\]: parts.0.text/],
    [
      'a part of an earlier SDK',
      second(assistant('a1', { type: 'tool-invocation', toolInvocation: {} })),
      /messages\[1\]: parts.0/,
    ],
    ["a card in a user's message", second(user('q2', card('pay', 'c', 'input-available'))), /messages\[1\]: parts.0/],
    [
      'a file by URL',
      second(user('q2', { ...picture, url: 'https://example.com/a.png' })),
      /messages\[1\].*allowFileUrl/,
    ],
    ['too large a message', second(user('q2', text('x'.repeat(3000)))), /messages\[1\].*messageBytes/],
    [
      'too much history',
      { messages: [1, 2, 3, 4].map((each) => user(`q${each}`, text('x'.repeat(1500)))) },
      /historyBytes/,
    ],
    ['too many files', second(user('q2', picture)), /fileBytes/],
    ['a state that misses the schema', { custom: { count: 'one' } }, /stateSchema/],
    ['a time that is none', { updatedAt: 'yesterday' }, /updatedAt/],
  ])('%s', async (_, content, pattern) => {
    const limits = { messageBytes: 2500, historyBytes: 5000, fileBytes: 5 };
    const stateSchema = genkitBeta.z.object({ count: genkitBeta.z.number() });
    const { create, connect } = await serveImports(undefined, { hasFiles: true, limits, agent: { stateSchema } });
    await expect(create(content)).rejects.toMatchObject({
      status: 'INVALID_ARGUMENT',
      message: expect.stringMatching(pattern),
    });
    expect((await connect().query('select 1 from genkit_chat_chats')).rows).toEqual([]);
  });
});
