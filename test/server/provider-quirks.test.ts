// What the library leans on in the providers' plugins. Each test runs the real plugin against a local mock.
import { compactHistory } from 'genkit-chat-transport/server';
import { describe, expect, test } from 'vitest';
import { genkitBeta, require } from '../support/agent';
import { expectReloadToMatch, genkitOf } from '../support/chat-requests';
import { newTab, serveChats } from '../support/chat-server';
import { agentOn, anthropic, gemini, openAi } from '../support/vendors';

const { fallback } = require('@genkit-ai/middleware');
const says = (text) => [{ text }];
const calls = (name, input, id = 'call_1') => ({ id, name, input });
const outcomesOf = ({ cards }) => cards.map((card) => card.resultProviderMetadata?.genkit?.outcome ?? 'succeeded');

async function chatOn(serveVendor, replies, { use, ...agent } = {}) {
  const vendor = await serveVendor(replies);
  const server = await serveChats([], { use, agent: { ...agentOn(vendor), ...agent } });
  return { vendor, server, tab: newTab(server), inputs: () => server.runs.map(({ input }) => input) };
}

const APIS = [
  ['stable', {}],
  ['beta', { config: { apiVersion: 'beta' } }],
];

describe('a tool runs with the input that the model wrote, or not at all', () => {
  test.each(APIS)("on Claude's %s API, whose SDK repairs arguments", async (_, options) => {
    const written = ['{"value":1.5e-7}', '{"value":"say "hi" now"}', '{"value" 1 2 {]}', ''];
    const replies = [...written.map((json, index) => [calls('identity', json, `call_${index}`)]), says('Done.')];
    const { vendor, server, tab, inputs } = await chatOn(anthropic, replies, options);
    await tab.say('go');
    expect([tab.answer, inputs(), vendor.faults]).toEqual(['Done.', [{ value: 1.5e-7 }, {}], []]);
    expect(outcomesOf(tab)).toEqual(['succeeded', 'not-run', 'not-run', 'succeeded']);
    await expectReloadToMatch(server, tab);
  });

  test.each(APIS)("when the window of Claude's %s API cuts a call off", async (_, options) => {
    const cut = [calls('identity', '{"value":1}'), calls('identity', '{"value":["a","b', 'call_2')];
    const replies = [[...cut, { reason: 'model_context_window_exceeded' }], says('Sorry.')];
    const { tab, inputs } = await chatOn(anthropic, replies, options);
    await tab.say('go');
    expect([tab.answer, inputs(), outcomesOf(tab)]).toEqual(['Sorry.', [{ value: 1 }], ['succeeded', 'not-run']]);
  });

  test('when an OpenAI-compatible server ends its calls with "stop"', async () => {
    const step = [calls('identity', { value: 1 }), calls('identity', '{"value": x}', 'call_2'), { reason: 'stop' }];
    const { server, tab, inputs } = await chatOn(openAi, [step, says('Done.')]);
    await tab.say('go');
    expect([inputs(), outcomesOf(tab)]).toEqual([[{ value: 1 }], ['succeeded', 'not-run']]);
    await expectReloadToMatch(server, tab);
  });

  test("when OpenAI's plugin throws on one call's arguments, which the model is told", async () => {
    const step = [{ text: 'Looking.' }, calls('identity', { value: 1 }), calls('identity', '{"value": x}', 'call_2')];
    const { vendor, server, tab, inputs } = await chatOn(openAi, [step, says(' Sorry.')]);
    await tab.say('go');
    expect([tab.answer, inputs(), vendor.faults]).toEqual(['Looking. Sorry.', [], []]);
    expect(vendor.lastBody()).toContain('not valid JSON');
    await expectReloadToMatch(server, tab);
  });

  test('when the arguments are JSON inside a text, which the card shows as it is', async () => {
    const input = '{"value":1}';
    const { server, tab, inputs } = await chatOn(openAi, [[calls('identity', JSON.stringify(input))], says('Done.')]);
    expect([(await tab.say('go')).cards[0].input, inputs()]).toEqual([input, [input]]);
    await expectReloadToMatch(server, tab);
  });

  test('in a sub-agent too', async () => {
    const replies = [
      [calls('delegate', {})],
      [calls('inner', '{"value":"a "b"}', 'call_2')],
      [calls('inner', '{"value":1e-7}', 'call_3')],
      says('Inner.'),
      says('Done.'),
    ];
    const inputs = [];
    function moreTools(ai, model) {
      const inner = ai.defineTool({ name: 'inner', description: '' }, async (input) => inputs.push(input));
      const ask = () => ai.generate({ model, prompt: 'go', tools: [inner], use: server.chats.middleware() });
      const inputSchema = genkitBeta.z.object({});
      return [ai.defineTool({ name: 'delegate', description: '', inputSchema }, async () => (await ask()).text)];
    }
    const { server, tab } = await chatOn(anthropic, replies, { moreTools });
    expect([(await tab.say('go')).answer, inputs]).toEqual(['Done.', [{ value: 1e-7 }]]);
  });
});

describe('no stored call breaks a provider', () => {
  test.each([
    ['Claude', anthropic],
    ['Gemini', gemini],
  ])('an input that is no object, on %s', async (_, serveVendor) => {
    const first = await openAi([[calls('identity', '"text"'), calls('identity', '[1]', 'call_2')], says('One.'), 503]);
    const second = await serveVendor([says('Two.')]);
    const use = [fallback({ models: [{ name: second.model }] })];
    const tab = await newTab(await serveChats([], { use, agent: agentOn(first, second) })).say('one', 'two');
    expect([tab.answer, second.faults]).toEqual(['Two.', []]);
  });

  test('a name that the model has made up', async () => {
    const { vendor, tab } = await chatOn(openAi, [[calls('multi_tool_use.parallel', {})], says('Sorry.')]);
    expect([(await tab.say('go')).answer, vendor.faults]).toEqual(['Sorry.', []]);
  });

  test('half of an emoji, in a question, a key or a result', async () => {
    const half = 'Great 😀'.slice(0, -1);
    const { vendor, tab } = await chatOn(anthropic, [[calls('identity', { value: half, [half]: 1 })], says('Done.')]);
    await tab.say(half);
    expect([tab.answer, tab.cards[0].output, vendor.faults]).toEqual(['Done.', half, []]);
    expect(vendor.lastBody().match(/Great/g)).toHaveLength(4);
  });
});

describe('Claude', () => {
  const searching = [{ text: 'Searching. ' }, { reason: 'pause_turn' }];

  test.each(APIS)('goes on after a pause on its %s API, and each prompt begins with the last', async (_, options) => {
    const { vendor, server, tab } = await chatOn(anthropic, [searching, says('Found.'), says('Bye.')], options);
    expect([(await tab.say('go')).answer, genkitOf(tab).finishReason]).toEqual(['Searching. Found.', 'stop']);
    await tab.say('thanks');
    expect([vendor.bodies[2].messages.slice(0, 3), vendor.faults]).toEqual([vendor.bodies[1].messages, []]);
    await expectReloadToMatch(server, tab);
  });

  async function delegateTo(replies, options?) {
    function moreTools(ai, model) {
      const ask = () => ai.generate({ model, prompt: 'go', use: server.chats.middleware(), ...options });
      const inputSchema = genkitBeta.z.object({});
      return [ai.defineTool({ name: 'delegate', description: '', inputSchema }, async () => (await ask()).text)];
    }
    const { vendor, server, tab } = await chatOn(anthropic, [[calls('delegate', {})], ...replies, says('Done.')], {
      moreTools,
    });
    return { vendor, server, card: (await tab.say('go')).cards[0] };
  }

  test('gives all that it writes around its pauses as a sub-agent, also a blank', async () => {
    const { vendor, card } = await delegateTo([searching, [{ text: '\n' }, { reason: 'pause_turn' }], says('Found.')]);
    expect([card.output, vendor.faults]).toEqual(['Searching. \nFound.', []]);
    expect(JSON.stringify(vendor.bodies[3].messages)).toMatch(/Searching.*Go on/);
  });

  test.each([
    [2, { maxTurns: 2 }],
    [5, {}],
  ])('may pause only %i times as a sub-agent with %o', async (pauses, options) => {
    const { server, card } = await delegateTo(Array(pauses + 1).fill(searching), options);
    expect([card.state, server.errors.map(String)]).toEqual(['output-error', [expect.stringContaining('maxTurns')]]);
  });

  const calling = [calls('identity', {}, 'call_2')];
  test.each([
    [1, [searching, calling, searching]],
    [0, [searching, searching, calling]],
  ])("counts a sub-agent's pauses and its rounds of tools together, so %i tools run", async (runs, replies) => {
    const { server } = await delegateTo(replies, { maxTurns: 2, tools: ['identity'] });
    expect([server.runs.length, server.errors.map(String)]).toEqual([runs, [expect.stringContaining('maxTurns')]]);
  });

  test('may pause only maxTurns times', async () => {
    const { vendor, tab } = await chatOn(anthropic, Array(9).fill(searching), { maxTurns: 2 });
    expect([(await tab.say('go')).error.message, vendor.bodies.length]).toEqual([
      expect.stringContaining('maxTurns'),
      3,
    ]);
  });

  test.each(APIS)('counts its cache on its %s API', async (_, options) => {
    const { tab } = await chatOn(anthropic, [says('Hi.')], options);
    expect(genkitOf(await tab.say('hi')).usage).toMatchObject({ cachedContentTokens: 100, totalTokens: 102 });
  });

  test('gets its search results back without their encrypted pages', async () => {
    const page = { type: 'web_search_result', url: 'https://example.com/a', title: 'A', encrypted_content: 'BLOB' };
    const block = { type: 'web_search_tool_result', tool_use_id: 'srvtoolu_1', content: [page] };
    const { vendor, tab } = await chatOn(anthropic, [[{ block }, { text: 'Found.' }], says('Bye.')]);
    await tab.say('go', 'thanks');
    expect(['BLOB', 'example.com/a'].map((text) => vendor.lastBody().includes(text))).toEqual([false, true]);
  });
});

test("Gemini's grounding gives one source for each web page", async () => {
  const uris = ['https://example.com/a', 'https://example.com/b', 'https://example.com/a', 'javascript:alert(1)'];
  const groundingMetadata = { groundingChunks: uris.map((uri) => ({ web: { uri, title: 'Page' } })) };
  const { vendor, server, tab } = await chatOn(gemini, [[{ text: 'Spain.' }, { groundingMetadata }], says('Yes.')]);
  await tab.say('who?', 'sure?');
  expect([tab.messages[1].parts.flatMap(({ url }) => url ?? []), vendor.faults]).toEqual([uris.slice(0, 2), []]);
  await expectReloadToMatch(server, tab);
});

test("Gemini's grounding of a step with a call is not put on the next step's text", async () => {
  const groundingMetadata = { groundingChunks: [{ web: { uri: 'https://example.com/', title: 'Page' } }] };
  const call = { functionCall: { name: 'identity', args: {} }, thoughtSignature: 'sig' };
  const { tab } = await chatOn(gemini, [[{ text: 'Spain.' }, call, { groundingMetadata }], says('Done.')]);
  expect((await tab.say('go')).lastMessage.parts.at(-1)).toEqual({ type: 'text', text: 'Done.', state: 'done' });
});

describe.each([
  [
    'Claude',
    anthropic,
    'prompt is too long: 4200 tokens > 4000 maximum',
    {
      version: 'kept',
      maxOutputTokens: 32_000,
      thinking: { enabled: true, budgetTokens: 2000 },
      tool_choice: { type: 'auto' },
    },
  ],
  [
    'Gemini',
    gemini,
    'The input token count (4200) exceeds the maximum number of tokens allowed (4000).',
    {
      maxOutputTokens: 32_000,
      googleSearch: {},
      codeExecution: true,
      thinkingConfig: { thinkingBudget: 2000 },
      stopSequences: ['32000'],
    },
  ],
  [
    'OpenAI',
    openAi,
    "This model's maximum context length is 4000 tokens.",
    { version: 'kept', max_completion_tokens: 32_000, reasoning_effort: 'high', parallel_tool_calls: true },
  ],
])('%s', (_, serveVendor, tooLong, config) => {
  test.each([
    ['with no compactHistory', []],
    ['below maxTokens', [compactHistory({ maxTokens: 100_000 })]],
  ])("says that its window is full, and gets a summary %s without the answer's settings", async (_, use) => {
    const { vendor, tab } = await chatOn(serveVendor, Array(20).fill(says('Fine.')), { config, use });
    vendor.refuses = (text) => text.length > 9000 && tooLong;
    await tab.say(...Array(5).fill('word '.repeat(400)));
    expect([tab.error, tab.messages.some(({ metadata }) => metadata?.genkit?.compacted)]).toEqual([undefined, true]);
    const { messages, contents, system, systemInstruction, ...settings } = vendor.bodies.find((body) =>
      JSON.stringify(body).includes('You keep the notes'),
    );
    expect(JSON.stringify(settings)).not.toMatch(/tool|search|think|reason|32000|forecast/i);
    expect(settings.model).toBe(config.version);
  });
});
