// What a turn has cost, and what a tool's result becomes.
import { describe, expect, test } from 'vitest';
import { genkitBeta, request, require, responsesIn } from '../support/agent';
import { until } from '../support/chat';
import { expectReloadToMatch, failure, genkitOf } from '../support/chat-requests';
import { newTab, serveChats } from '../support/chat-server';

const { fallback } = require('@genkit-ai/middleware');
const tokens = (count) => 'and '.repeat(count);

async function serveBilled(script, options?) {
  const ends = [];
  const server = await serveChats(script, { onTurnEnd: (end) => ends.push(end), ...options });
  const lastEnd = () => until(() => expect(ends).not.toHaveLength(0)).then(() => ends.at(-1));
  return { server, lastEnd, tab: newTab(server) };
}

test('a call that is stopped is estimated, though its model never returns', async () => {
  const { tab, server, lastEnd } = await serveBilled([[tokens(500), () => new Promise(() => {})]]);
  const turn = tab.say(tokens(2000));
  await tab.shows(tokens(500));
  await Promise.all([tab.via.stop(tab.id), turn]);
  const { usage, usageByModel } = await lastEnd();
  expect(usage).toEqual({
    inputTokens: expect.closeTo(2200, -3),
    outputTokens: 500,
    totalTokens: usage.inputTokens + 500,
    isEstimate: true,
  });
  expect([usageByModel, genkitOf(tab).usage]).toEqual([{ scripted: usage }, usage]);
  await expectReloadToMatch(server, tab);
});

test('a call that fails before any output costs nothing', async () => {
  const { tab, lastEnd } = await serveBilled([failure('UNAVAILABLE')]);
  await tab.say('hi');
  expect(await lastEnd()).toEqual(expect.objectContaining({ usage: { totalTokens: 0 }, usageByModel: {} }));
});

test("each model has its own tokens: a failed attempt, its fallback, and a tool's own call", async () => {
  const counted = (outputTokens) => async () => ({
    message: { role: 'model', content: [{ text: 'Yes.' }] },
    finishReason: 'stop',
    usage: { inputTokens: 1, outputTokens },
  });
  function moreTools(ai) {
    ai.defineModel({ name: 'spare' }, counted(20));
    const model = ai.defineModel({ name: 'helper' }, counted(300));
    const ask = async () => (await ai.generate({ model, prompt: 'So?', use: server.chats.middleware() })).text;
    return [ai.defineTool({ name: 'ask', description: '' }, ask)];
  }
  const { tab, server, lastEnd } = await serveBilled([request('ask', {}), [tokens(100), failure('UNAVAILABLE')]], {
    use: [fallback({ models: [{ name: 'spare' }] })],
    agent: { moreTools },
  });
  const start = Date.now();
  await tab.say('go');
  const { usage, usageByModel, traceId, durationMs } = await lastEnd();
  expect(usageByModel).toMatchObject({
    scripted: { outputTokens: 105, isEstimate: true },
    spare: { totalTokens: 21 },
    helper: { totalTokens: 301 },
  });
  expect([usage.totalTokens, traceId]).toEqual([usageByModel.scripted.totalTokens + 322, genkitOf(tab).traceId]);
  expect(durationMs).toSatisfy((ms) => ms > 0 && ms <= Date.now() - start);
});

test("middleware that answers with another call's response does not count it twice", async () => {
  const model = async () =>
    (await server.ai.generate({ model: 'scripted', prompt: 'So?', use: server.chats.middleware() })).toJSON();
  const { tab, server, lastEnd } = await serveBilled(['Yes.'], {
    use: [{ name: 'router', instantiate: () => ({ model }) }],
  });
  await tab.say('go');
  expect((await lastEnd()).usageByModel).toEqual({ scripted: { inputTokens: 3, outputTokens: 5, totalTokens: 8 } });
});

describe('a tool that ran has not failed', () => {
  const cycle = {};
  cycle.self = cycle;
  const nested = (depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth));

  async function run(config, work) {
    const moreTools = (ai) => [ai.defineTool({ name: 'charge', description: '', ...config }, async () => work(ai))];
    const server = await serveChats([request('charge', {}), 'Done.'], { agent: { moreTools } });
    const tab = await newTab(server).say('go');
    await expectReloadToMatch(server, tab);
    return { card: tab.cards[0], told: responsesIn(server.prompts[1])[0].output, errors: server.errors };
  }

  test.each([false, true])('its result arrives as JSON would have it (multipart: %s)', async (multipart) => {
    const output = { at: new Date(0), page: new URL('https://example.com/'), sum: { toJSON: () => '5.00' } };
    const { card, told } = await run({ multipart }, () => (multipart ? { output } : output));
    const expected = { at: '1970-01-01T00:00:00.000Z', page: 'https://example.com/', sum: '5.00' };
    expect([card.output, told]).toEqual([expected, expected]);
  });

  test.each([
    ['a BigInt', {}, { cents: 5n }],
    ['a cycle', {}, cycle],
    ['a toJSON that throws', {}, { at: { toJSON: () => new Date(Number.NaN).toISOString() } }],
    ['more nesting than a page can read', {}, nested(500)],
    ['a missed outputSchema', { outputSchema: genkitBeta.z.string() }, 5],
  ])('%s makes its outcome unknown', async (_, config, output) => {
    const { card, told, errors } = await run(config, () => output);
    expect([card.resultProviderMetadata.genkit.outcome, told.error, errors.length]).toEqual([
      'unknown',
      expect.stringMatching(/^The tool ran/),
      1,
    ]);
  });

  test('nesting just within the limit reaches the card', async () => {
    expect((await run({}, () => nested(478))).card.output).toEqual(nested(478));
  });

  test('but one whose own JSON.stringify throws has', async () => {
    const { card } = await run({}, () => JSON.stringify({ cents: 5n }));
    expect(card.resultProviderMetadata.genkit.outcome).toBe('failed');
  });

  test('and so has one that throws a schema error', async () => {
    const { card } = await run({}, (ai) =>
      ai.defineFlow({ name: 'bank', inputSchema: genkitBeta.z.string() }, async () => 1)(5),
    );
    expect(card.resultProviderMetadata.genkit.outcome).toBe('failed');
  });
});
