// A chat, or one turn, that outgrows the model's window.
import { compactHistory } from 'genkit-chat-transport/server';
import { describe, expect, test } from 'vitest';
import { linesOf, request, viaJson } from '../support/agent';
import { expectReloadToMatch, expectValidPrompts, failure, genkitOf, picture } from '../support/chat-requests';
import { newTab, openTab, serveChats } from '../support/chat-server';

const tokens = (count) => 'and '.repeat(count);
const textIn = (prompt) => linesOf(prompt).join('\n');
const isForSummary = (prompt) => textIn(prompt).includes('You keep the notes');
const hooks = (given) => ({ name: crypto.randomUUID(), instantiate: () => given });
const countCompacted = ({ messages }) => messages.filter(({ metadata }) => metadata?.genkit?.compacted).length;

/** The agent's one model also writes the summaries, which keep each word that begins with `FACT`. */
async function serveWindow(answer, { window = 2000, padding = '', isDown = () => false, declines, ...options } = {}) {
  const taken = { answers: [], summaries: [] };
  function script(prompt) {
    const text = textIn(prompt);
    if (text.length / 4 > window) {
      return failure('INVALID_ARGUMENT', 'The prompt is too long.');
    }
    if (isForSummary(prompt)) {
      taken.summaries.push(text);
      if (declines?.test(text)) {
        return [{ finishReason: 'blocked' }];
      }
      return isDown() ? failure('UNAVAILABLE') : `Notes: ${[...new Set(text.match(/FACT\w+/g))].join(' ')} ${padding}`;
    }
    return [answer(taken.answers.push(text)), { usage: {} }].flat();
  }
  const server = await serveChats(script, options);
  const marks = async (tab) =>
    (await openTab(server, tab)).messages.flatMap(({ metadata }) => metadata?.genkit?.refused ?? []);
  return { ...taken, server, marks, tab: newTab(server) };
}

describe('with no compactHistory', () => {
  test.each([
    ['no middleware', []],
    [
      'middleware that makes a context of its own',
      [hooks({ model: (given, { onChunk }, next) => next(given, { onChunk }) })],
    ],
    [
      'middleware that makes a request and a context of its own',
      [hooks({ model: ({ messages }, { onChunk }, next) => next({ messages }, { onChunk }) })],
    ],
    [
      'a filter that copies the request and holds the chunks back',
      [hooks({ model: (given, _, next) => next(viaJson(given), {}) })],
    ],
  ])('a full window gets a summary, and no file is marked, with %s', async (_, use) => {
    const { tab, answers, marks } = await serveWindow(() => 'Fine.', { use });
    await tab.sendMessage({ text: 'FACT0', files: [picture] });
    await tab.say(...[1, 2, 3, 4, 5, 6].map((count) => `FACT${count} ${tokens(600)}`));
    expect([answers.length, new Set(answers.at(-1).match(/FACT./g)).size, await marks(tab)]).toEqual([7, 7, []]);
  });

  test.each([
    ['a context of its own', () => ({})],
    ['the given context', (context) => ({ ...context, onChunk: undefined })],
  ])('a check that middleware asks first, with %s, gets its reply and hides no full window', async (_, toOwn) => {
    const verdicts = [];
    async function model(given, context, next) {
      const { message } = await next({ messages: [{ role: 'user', content: [{ text: 'Safe?' }] }] }, toOwn(context));
      verdicts.push(message.content[0].text);
      return next(given, context);
    }
    const { tab, answers } = await serveWindow(() => 'Fine.', { use: [hooks({ model })] });
    await tab.say(...[1, 2, 3, 4, 5].map((count) => `FACT${count} ${tokens(600)}`));
    expect([new Set(answers.at(-1).match(/FACT./g)).size, new Set(verdicts)]).toEqual([5, new Set(['Fine.'])]);
  });

  test('a chat of many windows, as after a change of model, is summarised in pieces that fit', async () => {
    const { tab: first, server } = await serveWindow(() => 'Fine.', { window: Infinity });
    await first.say(...Array.from({ length: 20 }, (_, count) => `FACT${count} ${tokens(1000)}`));
    const small = await serveWindow(() => 'Small.', { store: server.store });
    expect((await (await openTab(small.server, first)).say('well?')).answer).toBe('Small.');
    expect(new Set(small.answers[0].match(/FACT\d+/g)).size).toBe(20);
  });

  test('a question that is larger than the window says so and leaves the history whole, and the next is answered', async () => {
    const { tab, server, answers } = await serveWindow(() => 'Fine.');
    await tab.say('hello', `FACT1 ${tokens(9000)}`);
    expect(tab.error.message).toMatch(/too long/);
    const loaded = await server.chats.loadChat(tab.id, { agent: server.agent });
    expect(countCompacted(loaded)).toBe(0);
    expect([(await tab.say('shorter')).answer, answers.at(-1).includes('FACT1')]).toEqual(['Fine.', true]);
  });

  test('a result that is larger than the window is left out, and the earlier turns stay whole', async () => {
    const read = request('big', {});
    const moreTools = (ai) => [ai.defineTool({ name: 'big', description: '' }, async () => tokens(5000))];
    const { tab, answers, marks } = await serveWindow((count) => (count === 2 ? read : 'Fine.'), {
      agent: { moreTools },
    });
    await tab.say('hello', 'read');
    expect([answers.at(-1), await marks(tab), countCompacted(tab)]).toEqual([
      expect.stringMatching(/hello.*The tool ran/s),
      ['all'],
      0,
    ]);
  });

  test("of a step's results that do not fit together, only the largest are left out", async () => {
    const sizes = [500, 900, 10, 700, 600];
    const moreTools = (ai) => [
      ai.defineTool({ name: 'read', description: '' }, async ({ size }) => `PAGE${size} ${tokens(size)}`),
    ];
    const step = sizes.map((size) => request('read', { size }));
    const { tab, answers } = await serveWindow((count) => (count === 1 ? step : 'Fine.'), { agent: { moreTools } });
    await tab.say('read', 'and?');
    expect(answers.slice(1).map((text) => text.match(/PAGE\d+/g))).toEqual(
      Array(2).fill(['PAGE500', 'PAGE10', 'PAGE700', 'PAGE600']),
    );
  });

  test('of many results, the small ones stay, and the model is not asked about each', async () => {
    const step = Array.from({ length: 30 }, (_, page) => request('read', { page }));
    const read = async ({ page }) => (page < 17 ? tokens(2000) : 'SMALL');
    const moreTools = (ai) => [ai.defineTool({ name: 'read', description: '' }, read)];
    const { tab, server, answers } = await serveWindow((count) => (count === 1 ? step : 'Fine.'), {
      agent: { moreTools },
    });
    await tab.say('read');
    expect(answers.at(-1).match(/SMALL/g)).toHaveLength(13);
    expect(server.prompts.length).toBeLessThan(20);
  });

  test('what the model declines to summarise is passed over, and the rest is kept', async () => {
    const { tab, answers } = await serveWindow(() => 'Fine.', { declines: /casino/ });
    await tab.say(`FACT1 ${tokens(400)}`, `casino ${tokens(220)}`, `FACT2 ${tokens(900)}`, tokens(900));
    expect([tab.error, answers.at(-1)]).toEqual([undefined, expect.stringMatching(/FACT1.*FACT2/s)]);
  });

  test("the summariser's outage takes no file from the chat", async () => {
    let isDown = true;
    const { tab, marks } = await serveWindow(() => 'Fine.', { isDown: () => isDown });
    await tab.sendMessage({ files: [{ ...picture, mediaType: 'text/plain', url: `data:text/plain,${tokens(1500)}` }] });
    expect((await tab.say(tokens(1000))).error.message).toMatch(/^UNAVAILABLE/);
    isDown = false;
    await tab.sendMessage();
    expect([tab.answer, await marks(tab)]).toEqual(['Fine.', []]);
  });
});

describe.each([
  ['maxTokens', [compactHistory({ maxTokens: 1500 })]],
  ['the window', []],
])('a turn that outgrows %s', (_, use) => {
  const moreTools = (ai) => [
    ai.defineTool({ name: 'read', description: '' }, async ({ page }) => `FACT${page} PAGE${page} ${tokens(400)}`),
  ];

  test('keeps its task and its newest result, also through an approval, and the screen keeps every card', async () => {
    const steps = [
      ...Array.from({ length: 12 }, (_, index) => request('read', { page: index + 1 })),
      request('pay', {}),
    ];
    const step = (count) => steps[count - 1] ?? 'Done.';
    const { tab, server, answers, marks } = await serveWindow(step, { use, agent: { moreTools } });
    await tab.say('The task');
    await tab.decide(tab.cards.at(-1), { approved: true });
    expect(answers.slice(1, 13).filter((text, index) => !text.includes(`PAGE${index + 1} `))).toEqual([]);
    expect([tab.answer, answers.every((text) => text.includes('The task')), await marks(tab)]).toEqual([
      'Done.',
      true,
      [],
    ]);
    await tab.say('And?');
    expect(answers.at(-1).startsWith(answers.at(-2))).toBe(true);
    expect(new Set(answers.at(-1).match(/FACT\d+/g)).size).toBe(12);
    expectValidPrompts(server);
    await expectReloadToMatch(server, tab);
  });

  test('loses that summary at a regenerate', async () => {
    const { tab, answers } = await serveWindow((count) => (count <= 8 ? request('read', { page: count }) : 'Done.'), {
      use,
      agent: { moreTools },
    });
    expect(genkitOf(await tab.say('The task')).compacted).toBe(true);
    await tab.regenerate();
    expect(answers.at(-1)).toBe('user: The task');
  });
});

describe('there is no summary in each turn', () => {
  const use = [compactHistory({ maxTokens: 2000 })];

  test.each([
    ['a long system message', { agent: { system: tokens(1200) } }],
    ['a system message that is longer than maxTokens', { agent: { system: tokens(2500) } }],
    ['a long summary', { padding: tokens(1200) }],
  ])('with %s', async (_, options) => {
    const { tab } = await serveWindow(() => tokens(50), { window: Infinity, use, ...options });
    await tab.say(...Array(50).fill('hi'));
    expect(countCompacted(tab)).toBeGreaterThan(0);
    expect(countCompacted(tab)).toBeLessThanOrEqual(10);
  });

  test('for tokens that are billed and not sent again', async () => {
    const usage = { inputTokens: 900, outputTokens: 500, thoughtsTokens: 5000, totalTokens: 20_000 };
    const tab = await newTab(await serveChats(() => [tokens(500), { usage }], { use })).say('one', 'two', 'three');
    expect(countCompacted(tab)).toBe(0);
  });
});

describe("the summariser goes through the agent's middleware", () => {
  const masking = (secret) =>
    hooks({
      model: (given, context, next) => next(JSON.parse(JSON.stringify(given).replaceAll(secret, '***')), context),
    });
  const talk = (tab) => tab.say(`FACT1 card 4111 in Oslo ${tokens(900)}`, tokens(900), tokens(900));

  test('so that a filter holds', async () => {
    const { tab, summaries } = await serveWindow(() => 'Fine.', { use: [masking('4111')] });
    await talk(tab);
    expect(summaries.join()).toContain('card *** in Oslo');
  });

  test("also one that looks at a tool's result as it is stored", async () => {
    const clean = (key, value) => (key === 'toolResponse' ? { ...value, output: 'hidden' } : value);
    const model = (given, context, next) => next(JSON.parse(JSON.stringify(given), clean), context);
    const { tab, summaries } = await serveWindow(
      (count) => (count === 1 ? request('forecast', { city: 'Oslo' }) : 'Fine.'),
      { use: [hooks({ model })] },
    );
    await talk(tab);
    expect(['hidden', 'degrees'].map((word) => summaries.join().includes(word))).toEqual([true, false]);
  });

  test('unless it has its own', async () => {
    const use = [masking('4111'), compactHistory({ maxTokens: 1500, use: [masking('Oslo')] })];
    const { tab, summaries } = await serveWindow(() => 'Fine.', { use });
    await talk(tab);
    expect(summaries.join()).toContain('card 4111 in ***');
  });

  test('which neither picks its model nor gives it tools', async () => {
    const asked = [];
    const notes = async ({ tools }) =>
      asked.push(tools) && { message: { role: 'model', content: [{ text: 'Notes' }] } };
    const generate = (envelope, context, next) =>
      next({ ...envelope, request: { ...envelope.request, model: 'scripted', tools: ['pay'] } }, context);
    const { tab, summaries } = await serveWindow(() => 'Fine.', {
      use: [hooks({ generate }), compactHistory({ maxTokens: 1500, model: 'notes' })],
      agent: { moreTools: (ai) => ai.defineModel({ name: 'notes' }, notes) && [] },
    });
    await talk(tab);
    expect([summaries, new Set(asked)]).toEqual([[], new Set([undefined])]);
  });

  test('whose own reply is no summary', async () => {
    const canned = { message: { role: 'model', content: [{ text: 'Ask something else.' }] }, finishReason: 'stop' };
    const model = (given, context, next) => (isForSummary(given.messages) ? canned : next(given, context));
    const use = [hooks({ model }), compactHistory({ maxTokens: 1500 })];
    const { tab, answers, server } = await serveWindow(() => 'Fine.', { window: Infinity, use });
    await talk(tab);
    expect([answers.at(-1).includes('FACT1'), server.errors[0].message]).toEqual([
      true,
      expect.stringContaining('no summary'),
    ]);
  });
});
