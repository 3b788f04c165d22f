import { setTimeout as sleep } from 'node:timers/promises';
import { completeToolCalls, restartInterrupt } from 'genkit-chat-transport';
import { describe, expect, test } from 'vitest';
import { hold, request, responsesIn, serveAgent } from '../../support/agent';
import { chatWith, expectRestoreToEqualScreen, outline, until } from '../../support/chat';
import { anthropic, gemini } from '../../support/vendors';

const mended = (script, options?) => serveAgent(script, { use: [completeToolCalls()], ...options });
const on = ({ plugin, model }) => ({ plugins: [plugin], model });
const forecastFor = (city) => `forecast {"city":"${city}"} → {"city":"${city}","degrees":${city.length}}`;

describe("with Genkit's Gemini plugin", () => {
  const calls = (name, ...inputs) => inputs.map((args) => ({ functionCall: { name, args }, thoughtSignature: 'sig' }));
  const lastOutputs = ({ bodies }) =>
    bodies
      .at(-1)
      .contents.at(-1)
      .parts.map((part) => part.functionResponse.response.content);

  test('results that finish out of order reach their own card, and the vendor in request order', async () => {
    const vendor = await gemini([calls('forecast', { city: 'Valparaíso' }, { city: 'Rome' }), [{ text: 'Warm.' }]]);
    const server = await mended([], { ...on(vendor), beforeTool: (_, { city }) => sleep(city.length * 3) });
    const chat = await chatWith(server).say('both');
    expect(server.runs.map(({ input }) => input.city)).toEqual(['Rome', 'Valparaíso']);
    expect(outline(chat.lastMessage)).toEqual([forecastFor('Valparaíso'), forecastFor('Rome'), 'text Warm.']);
    expect(lastOutputs(vendor).map(({ city }) => city)).toEqual(['Valparaíso', 'Rome']);
    expect(JSON.stringify(vendor.bodies[1].contents)).not.toMatch(/"id"|made-up/);
    await expectRestoreToEqualScreen(server, chat);
  });

  test('two interrupts of one tool each get their own answer', async () => {
    const vendor = await gemini([calls('pay', { sum: 1 }, { sum: 1000 }), [{ text: 'One paid.' }]]);
    const server = await mended([], on(vendor));
    const chat = await chatWith(server, { needsApproval: ['pay'] }).say('pay both');
    await chat.decide(chat.cards[1], { approved: false });
    await chat.decide(chat.cards[0], { approved: true });
    expect(server.runs).toEqual([{ name: 'pay', input: { sum: 1 } }]);
    expect(lastOutputs(vendor)).toMatchObject([{ paid: 1 }, { denied: true }]);
  });
});

describe("with Genkit's Anthropic plugin", () => {
  const replies = [
    [{ text: 'Look.' }, { id: 'toolu_1', name: 'forecast', input: { city: 'Rome' } }],
    [{ text: 'Warm.' }],
  ];

  test('the input is on the card while the tool runs, and is never an empty object', async () => {
    const [vendor, running] = [await anthropic(replies), hold()];
    const chat = chatWith(await mended([], { ...on(vendor), beforeTool: running }));
    const turn = chat.say('go');
    await until(() => expect(chat.cards).toMatchObject([{ toolCallId: 'toolu_1', state: 'input-available' }]));
    const shownWhole = chat.state.renders
      .flatMap(({ parts }) => parts)
      .filter(({ state }) => state === 'input-available');
    expect(shownWhole.map(({ input }) => input)).toEqual([{ city: 'Rome' }]);
    running.release();
    await turn;
    expect(outline(chat.lastMessage)).toEqual(['text Look.', forecastFor('Rome'), 'text Warm.']);
    expect(vendor.bodies[1].messages.at(-1).content).toMatchObject([{ tool_use_id: 'toolu_1' }]);
  });

  test('without the middleware that input is missing', async () => {
    const chat = await chatWith(await serveAgent([], on(await anthropic(replies)))).say('go');
    expect(chat.cards).toMatchObject([{ input: {}, state: 'output-available' }]);
  });
});

test('a ref that is used again is unique in the session, and its own again for the provider', async () => {
  const server = await mended([
    request('identity', { value: 1 }, '0'),
    [request('pay', { sum: 2 }, '0'), request('question', {}, '0')],
    'ok',
  ]);
  const chat = await chatWith(server).say('go');
  await chat.respond(chat.cards[1], { output: restartInterrupt() });
  await chat.respond(chat.cards[2], { output: 3 });
  const stored = responsesIn((await server.snapshotOf(chat)).state.messages);
  expect(new Set(stored.map(({ ref }) => ref)).size).toBe(3);
  expect(responsesIn(server.prompts[2]).map(({ name, ref }) => `${name}#${ref}`)).toEqual([
    'identity#0',
    'pay#0',
    'question#0',
  ]);
});

test('partial input still streams', async () => {
  const pause = hold();
  const growing = (city) => ({ stream: { toolRequest: { name: 'forecast', input: { city }, partial: true } } });
  const chat = chatWith(
    await mended([[growing('R'), pause, growing('Ro'), request('forecast', { city: 'Rome' })], 'ok']),
  );
  const turn = chat.say('go');
  await until(() => expect(chat.cards).toMatchObject([{ state: 'input-streaming', input: { city: 'R' } }]));
  pause.release();
  await turn;
  expect(outline(chat.lastMessage)).toEqual([forecastFor('Rome'), 'text ok']);
});

test('a model that does not stream shows each step once', async () => {
  const silent = (text, call) => [{ keep: { text } }, { keep: call }];
  const server = await mended([
    silent('One.', request('forecast', { city: 'Rome' })),
    silent('Two.', request('question', {})),
  ]);
  const chat = await chatWith(server).say('go');
  expect(outline(chat.lastMessage)).toEqual([
    'text One.',
    forecastFor('Rome'),
    'text Two.',
    'question {} → input-available',
  ]);
  await expectRestoreToEqualScreen(server, chat);
});

test('text is shown when only reasoning was streamed, and a string input makes one card', async () => {
  const chat = await chatWith(
    await mended([
      [{ reasoning: 'hm' }, { keep: { text: 'Look.' } }, { keep: request('forecast', { city: 'Rome' }) }],
      request('identity', '{"a":1}'),
      'ok',
    ]),
  ).say('go');
  expect(outline(chat.lastMessage).slice(0, 3)).toEqual(['reasoning hm', 'text Look.', forecastFor('Rome')]);
  expect(chat.cards.map(({ state }) => state)).toEqual(['output-available', 'output-available']);
});

test('a stale answer does not land on a later call', async () => {
  const server = await mended([request('question', { n: 1 }), request('question', { n: 2 })]);
  const chat = await chatWith(server).say('go');
  const stale = chatWith(server, {}, { id: chat.id, messages: chat.messages });
  for (const tab of [chat, stale]) {
    await tab.respond(tab.cards[0], { output: 'for the first' });
  }
  expect(stale.status).toBe('error');
  expect(server.prompts).toHaveLength(2);
});

test('a call that the screen knows nothing of is closed for the provider', async () => {
  const server = await mended([request('question', {}), 'ok']);
  const { id } = await chatWith(server).say('q1');
  await chatWith(server, {}, { id }).say('q2');
  expect(server.prompts[1].map(({ role }) => role)).toEqual(['user', 'model', 'tool', 'user']);
});
