import { describe, expect, onTestFinished, test } from 'vitest';
import { hold, request, responsesIn } from '../support/agent';
import { until } from '../support/chat';
import { asking, post, postOptions } from '../support/chat-requests';
import { as, newTab, openTab } from '../support/chat-server';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';

const fileOf = (size) => ({
  type: 'file',
  mediaType: 'image/png',
  url: `data:image/png;base64,${Buffer.alloc(size, crypto.randomUUID()).toString('base64')}`,
});
const refusedFor = (limit) => expect.stringMatching(new RegExp(`^INVALID_ARGUMENT.*limits.${limit}`));

test.each([{ messageBytes: 0 }, { historyBytes: '1' }, { turnPerUser: 5 }])('limits %j are refused', async (limits) => {
  await expect(serveWithDatabase([], { limits })).rejects.toThrow(`limits.${Object.keys(limits)}`);
});

describe('messageBytes', () => {
  const limits = { messageBytes: 2000 };

  test.each([
    ['its text, in bytes', [{ text: 'é'.repeat(1001) }]],
    ['its metadata', [{ text: 'hi', metadata: { media: { url: `data:,${'x'.repeat(2001)}` } } }]],
    ['its body', [{ text: 'x'.repeat(1001) }, { body: { page: 'x'.repeat(1001) } }]],
  ])('counts %s', async (_, args) => {
    const server = await serveWithDatabase([], { limits });
    const tab = newTab(server, ann.config);
    await tab.sendMessage(...args);
    expect([tab.error.message, (await openTab(server, tab, ann.config)).messages]).toEqual([
      refusedFor('messageBytes'),
      [],
    ]);
  });

  test('does not count files', async () => {
    const tab = newTab(await serveWithDatabase(['Seen.'], { limits }), ann.config);
    await tab.sendMessage({ text: 'look', files: [fileOf(9000)] });
    expect(tab.answer).toBe('Seen.');
  });

  test("puts a note in place of a tool's result, and refuses a client's", async () => {
    const moreTools = (ai) => [ai.defineTool({ name: 'dump', description: '' }, async () => 'x'.repeat(2001))];
    const server = await serveWithDatabase([request('dump', {}), request('question', {})], {
      limits,
      agent: { moreTools },
    });
    const tab = await newTab(server, ann.config).say('go');
    expect(responsesIn(server.prompts[1])[0].output.error).toMatch(/The tool ran.*limits.messageBytes/);
    expect(tab.cards[0].resultProviderMetadata.genkit.outcome).toBe('unknown');
    await tab.respond(tab.cards[1], { output: 'x'.repeat(2001) });
    expect(tab.error.message).toEqual(refusedFor('messageBytes'));
  });
});

describe('historyBytes', () => {
  test('refuses a question before it is stored, and an edit further back still works', async () => {
    const server = await serveWithDatabase(['One.', 'x'.repeat(5000), 'Anew.'], { limits: { historyBytes: 4000 } });
    const tab = await newTab(server, ann.config).say('a', 'b', 'c');
    expect(tab.error.message).toEqual(refusedFor('historyBytes'));
    const other = await openTab(server, tab, ann.config);
    expect(other.messages).toHaveLength(4);
    await other.sendMessage({ text: 'shorter', messageId: other.messages[2].id });
    expect(other.answer).toBe('Anew.');
  });

  test('bounds what the tools of one turn add, but keeps a small result', async () => {
    const moreTools = (ai) => [ai.defineTool({ name: 'read', description: '' }, async () => 'x'.repeat(70_000))];
    const script = [request('read', {}), request('read', {}), request('identity', { value: 'receipt' }), 'Done.'];
    const server = await serveWithDatabase(script, { limits: { historyBytes: 100_000 }, agent: { moreTools } });
    const { cards } = await newTab(server, ann.config).say('go');
    expect(cards.map(({ state }) => state)).toEqual(['output-available', 'output-error', 'output-available']);
  });

  test("bounds what a client's outputs add", async () => {
    const server = await serveWithDatabase(() => request('question', {}), { limits: { historyBytes: 100_000 } });
    const tab = await newTab(server, ann.config).say('go');
    for (const index of [0, 1]) {
      await tab.respond(tab.cards[index], { output: 'x'.repeat(70_000) });
    }
    expect([tab.error.message, server.prompts.length]).toEqual([refusedFor('historyBytes'), 2]);
  });

  test('has a chat that is too large to read at once loaded in pages', async () => {
    const server = await serveWithDatabase(() => 'x'.repeat(3000));
    const { id } = await newTab(server, ann.config).say('a', 'b', 'c', 'd');
    const { via } = newTab(await server.another([], { limits: { historyBytes: 6000, fileBytes: 1 } }), ann.config);
    await expect(via.loadChat(id)).rejects.toThrow('Load it in pages');
    expect((await via.loadChat(id, { limit: 2 })).messages).toHaveLength(2);
  });
});

describe.each([true, false])('fileBytes, with a file store: %s', (hasFiles) => {
  const limits = { fileBytes: 5000 };

  test('refuses the question that adds to them, and no other', async () => {
    const server = await serveWithDatabase(() => 'Seen.', { limits, hasFiles });
    const tab = newTab(server, ann.config);
    await tab.sendMessage({ text: 'one', files: [fileOf(3000)] });
    await tab.sendMessage({ text: 'two', files: [fileOf(2001)] });
    expect(tab.error.message).toEqual(refusedFor('fileBytes'));
    const other = await openTab(server, tab, ann.config);
    await other.sendMessage({ text: 'three', files: [fileOf(2000)] });
    expect([(await other.say('four')).error, server.prompts.length]).toEqual([undefined, 3]);
  });

  test("puts a note in place of a tool's result", async () => {
    const shoot = async () => ({ output: 'shot', content: [{ media: { url: fileOf(3000).url } }] });
    const moreTools = (ai) => [ai.defineTool({ name: 'shoot', description: '', multipart: true }, shoot)];
    const script = [request('shoot', {}), request('shoot', {}), 'Done.'];
    const server = await serveWithDatabase(script, { limits, hasFiles, agent: { moreTools } });
    const { cards } = await newTab(server, ann.config).say('go');
    expect(cards).toMatchObject([{ output: 'shot' }, { errorText: expect.stringContaining('limits.fileBytes') }]);
  });
});

test('turnsPerUser holds up neither other users nor server code, and makes room as turns end', async () => {
  const pause = hold();
  const server = await serveWithDatabase([[pause, 'One.'], 'Two.', 'Three.', 'Four.'], { limits: { turnsPerUser: 1 } });
  const first = post(server, asking('go'), as('ann'));
  await pause.reached;
  expect(await post(server, asking('go'), as('ann'))).toMatchObject({
    status: 429,
    text: expect.stringContaining('turnsPerUser'),
  });
  expect((await post(server, asking('go'), as('bob'))).status).toBe(200);
  await (await server.chats.send(crypto.randomUUID(), { text: 'go' }, { agent: server.agent, ...auth('ann') })).answer;
  pause.release();
  await first;
  expect((await post(server, asking('go'), as('ann'))).text).toContain('Four.');
});

test('watchesPerUser counts only the watches that are open', async () => {
  const server = await serveWithDatabase(['Private.'], { limits: { watchesPerUser: 1 } });
  const { id: bobs } = await newTab(server, as('bob')).say('hi');
  async function watch(user, sessionId = crypto.randomUUID()) {
    const leaving = new AbortController();
    onTestFinished(() => leaving.abort());
    const init = { ...postOptions({ data: { sessionId } }, { user }), signal: leaving.signal };
    return { status: (await fetch(`${server.url}/watch`, init)).status, leave: () => leaving.abort() };
  }
  expect((await watch('ann', bobs)).status).toBe(403);
  const first = await watch('ann');
  expect([first, await watch('ann'), await watch('bob')].map(({ status }) => status)).toEqual([200, 429, 200]);
  first.leave();
  await until(async () => expect((await watch('ann')).status).toBe(200));
});
