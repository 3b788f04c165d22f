// The manual's recipes for jobs and teams, run as they are printed.
import { afterEach, expect, test, vi } from 'vitest';
import { request } from '../support/agent';
import { until } from '../support/chat';
import { picture } from '../support/chat-requests';
import { as, newTab, openTab, serveHandler } from '../support/chat-server';
import { rowCounts } from '../support/database';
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

test('a nightly report that is asked for twice', async () => {
  const { recipe, prompts } = await serveRecipe('report', ['All is well.'], {}, 'docs/jobs.md');
  const id = crypto.randomUUID();
  const reports = [await recipe.nightlyReport(id, 'ann', 'Monday'), await recipe.nightlyReport(id, 'ann', 'Monday')];
  expect([reports.map(({ text }) => text), prompts.length]).toEqual([['All is well.', 'All is well.'], 1]);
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
