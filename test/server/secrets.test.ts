import * as esmGenkit from 'genkit';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { genkitBeta, linesOf, request, require, stores } from '../support/agent';
import { outline } from '../support/chat';
import { asking, expectReloadToMatch, genkitOf, plainStore, post, wiretap } from '../support/chat-requests';
import { as, byHeader, newTab, openTab, serveChats, serveHandler } from '../support/chat-server';

/** Plays one turn and a reload. `heard` is all that left the server. */
async function overhear(script, { reloadFails, ...options } = {}) {
  const server = await serveChats(script, options);
  const tap = wiretap();
  const config = { fetch: tap.fetch, ...as('ann@example.com') };
  const tab = await newTab(server, config).say('hi');
  const reloading = openTab(server, tab, config);
  const reloaded = await (reloadFails ? expect(reloading).rejects.toThrow(/^[A-Z_]+: /) : reloading);
  return { server, tab, reloaded, heard: await tap.heard() };
}

const places = {
  model: (error) => [[['So', error]]],
  tool: (error) => [[request('identity', {}), 'Sorry.'], { agent: { beforeTool: () => Promise.reject(error) } }],
  store: (error) => [[], { store: plainStore(() => Promise.reject(error)), reloadFails: true }],
  authenticate: (error) => [[], { authenticate: () => Promise.reject(error), reloadFails: true }],
  middleware: (error) => [
    [],
    { use: [{ name: 'guard', instantiate: () => ({ generate: () => Promise.reject(error) }) }] },
  ],
};
const shownError = (tab) => tab.error?.message ?? tab.cards[0].errorText;

describe.each(Object.entries(places))('an error in the %s', (_, failingWith) => {
  test('keeps its status, and only onError gets its text', async () => {
    const error = new esmGenkit.GenkitError({
      status: 'RESOURCE_EXHAUSTED',
      message: 'secret',
      detail: { key: 'secret' },
    });
    const { server, tab, heard } = await overhear(...failingWith(error));
    expect(shownError(tab)).toBe('RESOURCE_EXHAUSTED: A limit has been reached. Try again later.');
    expect(heard).not.toContain('secret');
    expect(server.errors[0]).toBe(error);
  });

  test('is shown if it is a UserFacingError, of either copy of Genkit', async () => {
    for (const { UserFacingError } of [esmGenkit, genkitBeta]) {
      const { tab } = await overhear(...failingWith(new UserFacingError('OUT_OF_RANGE', 'No credit is left.')));
      expect(shownError(tab)).toBe('OUT_OF_RANGE: No credit is left.');
    }
  });

  test('is shown even if its details are no JSON', async () => {
    const { tab } = await overhear(
      ...failingWith(new genkitBeta.UserFacingError('OUT_OF_RANGE', 'Too much.', { sum: 1n })),
    );
    expect(shownError(tab)).toBe('OUT_OF_RANGE: Too much.');
  });

  test('is shown in the words of onError', async () => {
    const [script, options] = failingWith(new Error('secret'));
    const { tab } = await overhear(script, { ...options, onError: async () => 'Ask for ticket 7.' });
    expect(shownError(tab)).toBe('INTERNAL: Ask for ticket 7.');
  });
});

test('an onError that throws changes nothing for the user', async () => {
  const { tab, heard } = await overhear([['So', new Error('secret')]], { onError: (error) => Promise.reject(error) });
  expect(genkitOf(tab).error).toBe('INTERNAL: Something went wrong.');
  expect(heard).not.toContain('secret');
});

test('without onError, an error is logged', async ({ onTestFinished }) => {
  const log = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  const error = new Error('secret');
  await overhear([error], { onError: undefined });
  expect(log).toHaveBeenCalledWith(error);
});

test('the system prompt and the owner stay on the server', async () => {
  const options = { authenticate: byHeader, agent: { system: 'secret orders' } };
  const { server, tab, heard } = await overhear([request('identity', {}), 'Done.', 'Fine.'], options);
  expect(heard).not.toMatch(/secret|example\.com/);
  await tab.say('more');
  expect(linesOf(server.prompts[2]).filter((line) => line.includes('secret'))).toEqual(['system: secret orders']);
});

test("a stored system message and the raw error of Genkit's own route stay on the server", async () => {
  const store = stores.InMemorySessionStore();
  const id = crypto.randomUUID();
  const messages = Object.entries({ system: 'secret orders', user: 'hi', model: 'Hello.' }).map(([role, text]) => ({
    role,
    content: [{ text }],
  }));
  const error = { status: 'INTERNAL', message: 'secret cause' };
  const createdAt = new Date().toISOString();
  await store.saveSnapshot(undefined, () => ({
    sessionId: id,
    createdAt,
    status: 'completed',
    error,
    state: { sessionId: id, messages },
  }));
  const server = await serveChats(['Again.'], { store });
  const tap = wiretap();
  const tab = await openTab(server, { id }, { fetch: tap.fetch });
  await tab.regenerate();
  expect(linesOf(server.prompts[0])).toEqual(['system: secret orders', 'user: hi']);
  await expectReloadToMatch(server, tab, { fetch: tap.fetch });
  expect(await tap.heard()).not.toContain('secret');
});

describe('clientTransform', () => {
  const redact = (value) => JSON.parse(JSON.stringify(value).replaceAll('secret', '***'));
  const agent = { clientTransform: { state: redact, chunk: redact } };
  const calls = [request('note', { text: 'secret' }), request('write', { name: 'a', text: 'secret' })];

  test.each([
    ['finishes', 'A secret.'],
    ['does not stream', { keep: { text: 'A secret.' } }],
    ['fails', ['A secret.', new Error('gone')]],
    ['waits', ['A secret.', request('identity', { value: 'secret' }), request('question', { about: 'secret' })]],
  ])('covers all of a turn that %s', async (_, ending) => {
    const beforeTool = (_name, _input, { sendChunk }) => sendChunk('secret preview');
    const { server, tab, heard } = await overhear([calls, ending], { agent: { ...agent, beforeTool } });
    expect(tab.answer).toBe('A ***.');
    expect(heard).not.toContain('secret');
    expect(JSON.stringify(server.prompts[1])).toContain('secret');
    expect(JSON.stringify(await server.chats.loadChat(tab.id, { agent: server.agent }))).not.toContain('secret');
    await expectReloadToMatch(server, tab);
  });

  test('covers the result that runFlow gets', async () => {
    const server = await serveChats(['A secret.'], { agent });
    const { text } = await post(server, asking('hi'), { headers: { accept: 'application/json' } });
    expect(JSON.parse(text).result.message.content).toEqual([{ text: 'A ***.' }]);
  });

  test('that hides part of an input still lets the user approve the call', async () => {
    const { server, tab } = await overhear([request('pay', { sum: 5, account: 'secret' }), 'Paid.'], { agent });
    await tab.decide(tab.cards[0], { approved: true });
    expect(server.runs).toEqual([{ name: 'pay', input: { sum: 5, account: 'secret' } }]);
  });

  test('that strips metadata still lets a reloaded tab regenerate', async () => {
    const state = (whole) => ({ ...whole, messages: whole.messages.map(({ role, content }) => ({ role, content })) });
    const { server, reloaded } = await overhear(['One.', 'Two.'], { agent: { clientTransform: { state } } });
    await reloaded.regenerate();
    expect(linesOf(server.prompts[1])).toEqual(['user: hi']);
    expect(outline(reloaded.lastMessage)).toEqual(['text Two.']);
  });

  test('that throws lets nothing through', async () => {
    function state() {
      throw new Error('secret');
    }
    const { heard } = await overhear([calls[0], 'Done.'], {
      agent: { clientTransform: { state, chunk: redact } },
      reloadFails: true,
    });
    expect(heard).not.toContain('secret');
  });
});

test.each([
  ['development', /^FAILED_PRECONDITION: .*GEMINI_API_KEY/],
  ['production', /^FAILED_PRECONDITION: That could not be done.$/],
])('in %s a missing API key reads %s, and another error stays masked', async (mode, text) => {
  onTestFinished(() => vi.unstubAllEnvs());
  for (const name of ['GEMINI_API_KEY', 'GOOGLE_API_KEY', 'GOOGLE_GENAI_API_KEY']) {
    vi.stubEnv(name, undefined);
  }
  vi.stubEnv('NODE_ENV', mode);
  const { chats, ...server } = await serveChats([[new Error('SECRET')]]);
  const ai = genkitBeta.genkit({ plugins: [require('@genkit-ai/google-genai').googleAI()] });
  const model = 'googleai/gemini-flash-latest';
  const agent = ai.defineAgent({ name: 'keyless', model, store: chats.store, use: chats.middleware() });
  expect((await newTab(await serveHandler(chats.handler(agent))).say('hi')).error.message).toMatch(text);
  expect((await newTab(server).say('hi')).error.message).toBe('INTERNAL: Something went wrong.');
});
