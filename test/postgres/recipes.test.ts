// The manual's recipes that need a database, run as they are printed.
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { hold, linesOf, request, require } from '../support/agent';
import { until } from '../support/chat';
import { picture } from '../support/chat-requests';
import { as, newTab, openTab, serveHandler } from '../support/chat-server';
import { DATABASE_URL, rowCounts } from '../support/database';
import { openHook } from '../support/hook-page';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';
import { importFromDocs } from '../support/snippets';

afterEach(() => vi.unstubAllGlobals());

/** A server with the recipe's options. `app` holds the functions that the recipe leaves to the app. */
async function serveRecipe(file, script, app = {}, page = 'docs/teams.md') {
  for (const [name, value] of Object.entries(app)) {
    vi.stubGlobal(name, value);
  }
  const later = (name) =>
    new Proxy({}, { get: (_, key) => server[name][key]?.bind?.(server[name]) ?? server[name][key] });
  const given = {
    '@/lib/chats': { chats: later('chats') },
    '@/lib/agent': { agent: later('agent') },
    '@/lib/ai': { ai: later('ai') },
  };
  const recipe = await importFromDocs(page, `export * from '@/lib/${file}'`, given);
  const server = await serveWithDatabase(script, { hasFiles: true, ...recipe });
  return { ...server, recipe };
}

const isDenied = { status: 'PERMISSION_DENIED' };

test('a read-only link', async () => {
  const server = await serveRecipe('sharing', ['a1']);
  const chat = await newTab(server, ann.config).say('q1');
  await expect(openTab(server, chat, as('bob'))).rejects.toMatchObject(isDenied);
  await expect(server.recipe.setShared(chat.id, true, { userId: 'bob' })).rejects.toMatchObject(isDenied);
  await server.recipe.setShared(chat.id, true, { userId: 'ann' });
  const bobs = await openTab(server, chat, as('bob'));
  expect(bobs.answer).toBe('a1');
  expect((await bobs.say('mine')).error.message).toMatch(/^PERMISSION_DENIED/);
  await server.recipe.setShared(chat.id, false, { userId: 'ann' });
  await expect(openTab(server, chat, as('bob'))).rejects.toMatchObject(isDenied);
});

test("a team's chats", async () => {
  const server = await serveRecipe('team', () => 'Fine.', {
    teamOf: async (userId) => (userId === 'eve' ? 'red' : 'blue'),
  });
  const chat = await newTab(server, ann.config).say('ours');
  await newTab(server, as('eve')).say('theirs');
  expect((await server.recipe.chatsOfMyTeam('bob')).chats).toMatchObject([{ title: 'ours', owner: 'ann' }]);
  expect((await (await openTab(server, chat, as('bob'))).say('me too')).error).toBeUndefined();
  await expect(openTab(server, chat, as('eve'))).rejects.toMatchObject(isDenied);
});

test('approval by a manager', async () => {
  const server = await serveRecipe('approvals', [], { isManager: async (userId) => userId === 'boss' });
  const runs = [];
  const transfer = async (_, { interrupt, resumed, context }) =>
    resumed ? runs.push(context.auth.userId) : interrupt();
  const moreTools = (ai) => [ai.defineTool({ name: 'transfer', description: '' }, transfer)];
  const bank = await server.another([request('transfer', {}), 'Sent.'], { agent: { moreTools } });
  const configOf = (user) => ({ ...as(user), needsApproval: ['transfer'] });
  const chat = await newTab(bank, configOf('ann')).say('pay');
  await chat.decide(chat.cards[0], { approved: true });
  expect(chat.error.message).toBe('PERMISSION_DENIED: Only a manager can approve a transfer.');
  const managers = await openTab(bank, chat, configOf('boss'));
  await managers.decide(managers.cards[0], { approved: true });
  expect([managers.answer, runs]).toEqual(['Sent.', ['boss']]);
});

test('a quota and billing', async () => {
  const left = { ann: 6 };
  const app = {
    centsLeft: async (userId) => left[userId],
    charge: async (userId, cents) => (left[userId] -= cents),
  };
  const usage = { inputTokens: 3000, outputTokens: 600, thoughtsTokens: 400 };
  const chat = newTab(await serveRecipe('billing', () => ['Fine.', { usage }], app), ann.config);
  await chat.say('q1', 'q2');
  await until(() => expect(left.ann).toBe(-2));
  expect((await chat.say('q3')).error.message).toBe('RESOURCE_EXHAUSTED: You have used up your budget for this month.');
  expect((await chat.via.loadChat(chat.id)).messages).toHaveLength(4);
});

test('titles by a model', async () => {
  const { chats, ai, model, prompts, ...server } = await serveRecipe('titles', [
    'Boil water.',
    'Making tea',
    'Pour it.',
  ]);
  ai.registry.registerValue('defaultModel', 'defaultModel', model);
  const chat = await newTab(server, ann.config).say('q1');
  const listed = async () => (await chats.listChats({}, auth('ann'))).chats;
  await until(async () =>
    expect(await listed()).toMatchObject([{ title: 'Making tea', metadata: { hasTitle: true } }]),
  );
  await chat.say('q2');
  await chats.drain();
  expect([chat.answer, prompts.length]).toEqual(['Pour it.', 3]);
});

test('erasing a user', async () => {
  const server = await serveRecipe('erase', () => 'Fine.');
  for (const user of ['ann', 'ann', 'bob']) {
    await newTab(server, as(user)).sendMessage({ text: 'hi', files: [picture] });
  }
  await server.recipe.eraseChatsOf('ann');
  expect(await rowCounts(server.db)).toMatchObject({ chats: 1, snapshots: 1, files: 1, streams: 1 });
});

/** A server whose agent has a recipe's tools and middleware, which `parts` picks from its exports. */
async function serveAgentOf(page, files, script, parts, options?) {
  const server = await serveWithDatabase(script, { hasFiles: true, ...options });
  const { ai, chats, model } = server;
  ai.registry.registerValue('defaultModel', 'defaultModel', model);
  const later = new Proxy({}, { get: (_, key) => agent[key]?.bind?.(agent) ?? agent[key] });
  const given = { '@/lib/ai': { ai }, '@/lib/chats': { chats }, '@/lib/agent': { agent: later } };
  const contents = files.split(' ').map((file) => `export * from '@/lib/${file}';`);
  const recipe = await importFromDocs(page, contents.join(''), given);
  const { tools, use = [] } = parts(recipe);
  const agent = ai.defineAgent({ name: 'own', model, tools, store: chats.store, use: chats.middleware(...use) });
  const tab = await openHook(await serveHandler(chats.handler(agent)), { ...ann, live: true });
  return { ...server, agent, recipe, tab };
}

test('always allow holds for the owner, in that chat', async () => {
  const transfer = request('transfer', {});
  const moreTools = (ai) => [ai.defineTool({ name: 'transfer', description: '' }, async () => 'sent')];
  const script = (prompt) => (prompt.at(-1).role === 'tool' ? 'Sent.' : transfer);
  const server = await serveRecipe('always-allow', script, {}, 'docs/tools.md');
  const bank = await server.another(script, { agent: { moreTools }, access: () => 'write' });
  const chat = await newTab(bank, ann.config).say('pay');
  await server.recipe.alwaysAllow(chat.id, { userId: 'ann' });
  await chat.decide(chat.cards[0], { approved: true });
  const tabs = [await chat.say('again'), await (await openTab(bank, chat, as('bob'))).say('me too')];
  tabs.push(await newTab(bank, ann.config).say('elsewhere'));
  expect(tabs.map(({ cards }) => cards.at(-1).state)).toEqual([
    'output-available',
    'approval-requested',
    'approval-requested',
  ]);
});

test("a rating is kept under its answer's trace", async () => {
  const [ratings, ends] = [[], []];
  const server = await serveRecipe('ratings', [], { saveRating: async (...rating) => ratings.push(rating) });
  const chat = await newTab(await server.another(['a1'], { onTurnEnd: (end) => ends.push(end) }), ann.config).say('q1');
  const rate = (userId, answerId = chat.lastMessage.id) => server.recipe.rate(chat.id, answerId, true, { userId });
  await expect(rate('bob')).rejects.toMatchObject(isDenied);
  await expect(rate('ann', 'made up')).rejects.toThrow('cannot be rated');
  await rate('ann');
  await until(() => expect(ratings).toEqual([[ends[0].traceId, 'ann', true]]));
});

test("a long job's webhook waits for an approval, and tells the chat once", async () => {
  const jobs = [];
  vi.stubGlobal('startRender', async (job) => jobs.push(job));
  vi.stubGlobal('readSignedWebhook', (request) => request.json());
  const script = [request('renderFilm', {}), request('pay', {}), 'Started.', 'It is ready.'];
  const parts = ({ renderFilm }) => ({ tools: [renderFilm, 'pay'] });
  const { recipe, tab, chats } = await serveAgentOf('docs/jobs.md', 'render webhook', script, parts);
  const body = () => JSON.stringify({ ...jobs[0], result: 'film.mp4' });
  const deliver = async () =>
    (await recipe.webhook(new Request('http://localhost', { method: 'POST', body: body() }))).status;
  await tab.say('render');
  expect(await deliver()).toBe(503);
  await tab.approve();
  await tab.endsWith('render', 'Started.');
  expect([await deliver(), await deliver()]).toEqual([204, 204]);
  await tab.endsWith('render', 'Started.', 'The render has ended: film.mp4', 'It is ready.');
  await chats.deleteChat(tab.id, auth('ann'));
  expect(await deliver()).toBe(204);
});

test.runIf(DATABASE_URL)('a follow-up on pg-boss is tried again until the chat no longer waits', async () => {
  const { PgBoss } = await import('pg-boss');
  const script = [request('pay', {}), 'Paid.', 'Any news?'];
  const { recipe, tab, db, schema } = await serveAgentOf('docs/jobs.md', 'follow-ups', script, () => ({
    tools: ['pay'],
  }));
  const boss = new PgBoss({ connectionString: DATABASE_URL, schema: `${schema}_boss` });
  onTestFinished(() => boss.stop().then(() => db.query(`drop schema ${schema}_boss cascade`)));
  const schedule = await recipe.startFollowUps(boss);
  await tab.say('pay');
  const jobId = await schedule({ chatId: tab.id, userId: 'ann', text: 'Follow up' }, new Date(Date.now() + 100));
  const jobOutput = async () =>
    (await db.query(`select output from ${schema}_boss.job where id = $1`, [jobId])).rows[0].output;
  await until(async () => expect((await jobOutput()).message).toContain('waits for the user'));
  await tab.approve();
  await tab.endsWith('pay', 'Paid.', 'Follow up', 'Any news?');
});

test('two personas share a history, each with its own model, and a reload tells them apart', async () => {
  const parts = ({ pickPersona }) => ({ use: [pickPersona()] });
  const { ai, tab, chats, agent } = await serveAgentOf('docs/models.md', 'personas', [], parts);
  for (const name of ['flash', 'pro']) {
    ai.defineModel({ name: `googleai/gemini-${name}-latest` }, async ({ messages }) => ({
      message: { role: 'model', content: [{ text: `${name} ${messages.length}: ${messages[0].content[0].text}` }] },
    }));
  }
  await tab.send('q1', { body: { persona: 'nobody' } });
  await tab.send('q2', { body: { persona: 'critic' } });
  await tab.endsWith('q1', 'flash 2: You write drafts.', 'q2', 'pro 4: You find faults in drafts.');
  const { messages } = await chats.loadChat(tab.id, { agent, ...auth('ann') });
  expect(messages.flatMap(({ metadata }) => metadata?.persona ?? [])).toEqual(['writer', 'critic']);
});

test('each message keeps its page in later prompts, and the screen never shows it', async () => {
  const parts = ({ pageContext }) => ({ use: [pageContext()] });
  const { tab, prompts } = await serveAgentOf('docs/models.md', 'page-context', ['a1', 'a2', 'a3'], parts);
  await tab.hook.sendMessage({ text: 'q1', metadata: { page: '/hats' } });
  await tab.hook.sendMessage({ text: 'q2', metadata: { page: '/coats' } });
  await tab.hook.regenerate();
  await tab.endsWith('q1', 'a1', 'q2', 'a3');
  expect(linesOf(prompts[2])).toEqual([
    'user: q1 | [Sent from "/hats"]',
    'model: a1',
    'user: q2 | [Sent from "/coats"]',
  ]);
});

test('a tool draws an attached CSV file, and offers a download', async () => {
  const parts = ({ drawChart }) => ({ tools: [drawChart] });
  const { tab } = await serveAgentOf('docs/generative-ui.md', 'chart', [request('drawChart', {}), 'There.'], parts);
  const url = `data:text/csv;base64,${Buffer.from('\ufefftown,sales\r\n"Oslo, Norway",3\r\n\r\n').toString('base64')}`;
  await tab.hook.sendMessage({
    text: 'Draw',
    files: [{ type: 'file', filename: 'A.CSV', mediaType: 'text/csv', url }],
  });
  await tab.endsWith('Draw', 'There.');
  const written = () => tab.messages[1].parts.filter(({ type }) => /^(data|file)/.test(type));
  await until(() =>
    expect(written()).toMatchObject([{ data: { bars: [['Oslo, Norway', 3]] } }, { filename: 'chart.json' }]),
  );
});

test("a document streams, and the user's edit of it reaches the next rewrite", async () => {
  const rewrite = request('rewriteDraft', { task: 'Write' });
  const script = [rewrite, ['Dear', ' Bob'], 'Done.', rewrite, 'Hello', 'Done again.'];
  const parts = ({ rewriteDraft }) => ({ tools: [rewriteDraft] });
  const { tab, recipe, prompts } = await serveAgentOf('docs/generative-ui.md', 'document save-draft', script, parts);
  const shows = (text) => until(() => expect(tab.state.artifacts).toEqual([{ name: 'draft.md', parts: [{ text }] }]));
  await tab.say('q1');
  await shows('Dear Bob');
  await recipe.saveDraft(tab.id, 'Dear Eve', { userId: 'ann' });
  await shows('Dear Eve');
  await tab.say('q2');
  expect(linesOf(prompts[4])).toEqual(['user: Write\n\nDear Eve']);
});

test("an AI SDK app's rows are imported, however often the script runs", async () => {
  const { recipe, prompts, ...server } = await serveRecipe('import', ['a2'], {}, 'docs/upgrading.md');
  const messages = ['system', 'user', 'assistant'].map((role) => ({
    id: role,
    role,
    parts: [{ type: 'text', text: role }],
  }));
  const row = { id: 'short-id', userId: 'ann', title: 'Old', updatedAt: new Date(0), messages };
  await recipe.importChat(row);
  await recipe.importChat(row);
  await (await openTab(server, row, { ...ann.config, sessionId: (id) => id })).say('q2');
  expect(linesOf(prompts[0])).toEqual(['user: user', 'model: assistant', 'user: q2']);
});

test("a turn's trace is linked to the span of its own request, also after a wait", async () => {
  const { trace } = require('@opentelemetry/api');
  const { linkToRequest } = await importFromDocs('docs/deploying.md', "export * from '@/lib/tracing'");
  const pause = hold();
  const server = await serveWithDatabase(['a0', [pause, 'a1'], 'a2']);
  // Genkit sets its tracing up on first use, and a processor cannot be taken out again.
  await newTab(server, ann.config).say('q0');
  let ended = [];
  onTestFinished(() => {
    ended = undefined;
  });
  const onStart = (span) => ended && linkToRequest.onStart(span);
  trace
    .getTracerProvider()
    .getDelegate()
    .addSpanProcessor({ ...linkToRequest, onStart, onEnd: (span) => ended?.push(span) });
  const requests = [];
  const traced = await serveHandler((request) =>
    trace.getTracer('app').startActiveSpan('request', { root: true }, (span) => {
      requests.push(span.spanContext().spanId);
      return server.handler(request).finally(() => span.end());
    }),
  );
  const id = crypto.randomUUID();
  const first = newTab(traced, ann.config, { id }).say('q1');
  await pause.reached;
  const second = newTab(traced, ann.config, { id }).say('q2');
  await until(() => expect(ended.filter(({ name }) => name === 'request')).toHaveLength(2));
  pause.release();
  const traceIds = (await Promise.all([first, second])).map(({ lastMessage }) => lastMessage.metadata.genkit.traceId);
  const linksOf = (traceId) =>
    ended.filter((span) => span.spanContext().traceId === traceId).flatMap(({ links }) => links);
  expect(traceIds.map((traceId) => linksOf(traceId).map(({ context }) => context.spanId))).toEqual(
    requests.map((each) => [each]),
  );
});

test('a refund that a Stop has cut off is asked for again with the same key', async () => {
  const keys = [];
  let cutOff;
  const createRefund = (_order, { idempotencyKey }) =>
    keys.push(idempotencyKey) === 1 ? new Promise((_, reject) => (cutOff = reject)) : 'receipt';
  const script = [request('refund', { order: '7' }), 'Refunded.'];
  const { ai, model, chats } = await serveWithDatabase(script);
  vi.stubGlobal('createRefund', createRefund);
  const given = { '@/lib/ai': { ai }, '@/lib/chats': { chats } };
  const { refund } = await importFromDocs('docs/jobs.md', "export * from '@/lib/refund'", given);
  const agent = ai.defineAgent({ name: 'shop', model, tools: [refund], store: chats.store, use: chats.middleware() });
  const page = await openHook(await serveHandler(chats.handler(agent)), {
    config: { ...as('ann'), needsApproval: ['refund'] },
  });
  await page.say('refund');
  await page.approve();
  await until(() => expect(keys).toHaveLength(1));
  await page.hook.stop();
  cutOff(new Error('timed out'));
  await page.hook.retry();
  await page.endsWith('refund', 'Refunded.');
  expect([page.cards[0].output, keys]).toEqual(['receipt', [keys[0], keys[0]]]);
});
