import { describe, expect, test } from 'vitest';
import { linesOf, request, stores } from '../support/agent';
import { asking, picture, plainStore, post, postOptions, wiretap } from '../support/chat-requests';
import { newTab, openTab, serveChats } from '../support/chat-server';

const withMessage = (fields) => ({
  ...asking('hi'),
  data: { message: { role: 'user', content: [{ text: 'hi' }], ...fields } },
});
const nested = (depth) => `${'['.repeat(depth)}${']'.repeat(depth)}`;
const withNesting = (depth) =>
  JSON.stringify(withMessage({ metadata: { deep: 0 } })).replace('"deep":0', `"deep":${nested(depth)}`);

/** A server that notes each save. */
async function serveWatched(options?) {
  const saves = [];
  const store = plainStore((call) => call === 'save' && saves.push(call));
  return { ...(await serveChats(() => 'Fine.', { store, ...options })), saves };
}

test.each([
  ['no JSON', '{"data":', /not JSON/],
  ['nothing', '', /empty/],
  ['a list', [], /object/],
  ['no data', {}, /data/],
  ['no message', { data: {} }, /message/],
  ['a system message', withMessage({ role: 'system' }), /role/],
  ["a model's message", withMessage({ role: 'model' }), /role/],
  ['an empty message', withMessage({ content: [] }), /empty/],
  ['text that is a number', withMessage({ content: [{ text: 7 }] }), /content\.0\.text/],
  ['a tool request', withMessage({ content: [request('pay', {})] }), /tool/],
  ['state', { ...asking('hi'), init: { state: {} } }, /state/],
  ['detach', { data: { ...asking('hi').data, detach: true } }, /detach/],
  ['a blank id', asking('hi', ' '), /sessionId/],
  ['a long id', asking('hi', 'x'.repeat(257)), /sessionId/],
  ['too much nesting', withNesting(200), /nested more than 200/],
  ['nesting that would overflow a stack', withNesting(200_000), /nested/],
])('a body with %s gets 400, names the cause and changes nothing', async (_, body, cause) => {
  const server = await serveWatched();
  const { status, text } = await post(server, body);
  expect(status).toBe(400);
  expect(JSON.parse(text).message).toMatch(cause);
  expect(server.saves).toEqual([]);
  expect(server.errors).toEqual([]);
});

test.each(['/getSnapshot', '/stop', '/listChats', '/renameChat', '/deleteChat', '/switchVersion'])(
  '%s checks its body',
  async (path) => {
    const server = await serveWatched();
    for (const data of [undefined, [], { sessionId: 7, limit: 'all' }]) {
      expect((await post(server, { data }, { path })).status).toBe(400);
    }
  },
);

test('deep nesting within the limit is stored and loaded', async () => {
  const server = await serveWatched();
  const body = withNesting(190);
  await post(server, body);
  expect((await openTab(server, { id: JSON.parse(body).init.sessionId })).answer).toBe('Fine.');
});

test.each(['text/plain', 'application/x-www-form-urlencoded', 'text/plain; a=application/json'])(
  '%s gets 415',
  async (type) => {
    expect((await post(await serveWatched(), asking('hi'), { headers: { 'content-type': type } })).status).toBe(415);
  },
);

test('GET gets 405', async () => {
  expect((await fetch((await serveWatched()).url)).status).toBe(405);
});

describe('maxRequestBytes', () => {
  test('a larger message gets 413, and the chat goes on without it', async () => {
    const server = await serveWatched({ maxRequestBytes: 5000 });
    const tab = newTab(server);
    await tab.sendMessage({ text: 'look', files: [{ ...picture, url: picture.url + 'A'.repeat(8000) }] });
    expect(tab.error.message).toContain('maxRequestBytes');
    await tab.say('well?');
    expect(tab.answer).toBe('Fine.');
  });

  test('a body without an end gets 413 at the default', async () => {
    const { handler, url } = await serveWatched();
    const piece = new Uint8Array(1 << 20).fill(32);
    const body = new ReadableStream({ pull: (controller) => controller.enqueue(piece) });
    const reply = await handler(new Request(url, { ...postOptions(''), body, duplex: 'half' }));
    expect(reply.status).toBe(413);
    expect(await reply.text()).toContain(String(32 << 20));
  });
});

test.each(['../outside', 'a/b', '.', '__proto__', 'x'.repeat(256), 'чат 1', '\ud800'])(
  'a file store serves the id %j or refuses it with 400',
  async (id) => {
    const server = await serveChats(() => 'Fine.', { store: stores.FileSessionStore() });
    const { status } = await post(server, asking('hi', id));
    const loaded = await post(server, { data: { sessionId: id } }, { path: '/getSnapshot' });
    expect(status).toBeOneOf([200, 400]);
    expect(loaded.status).toBe(status);
  },
);

describe('metadata that Genkit or the server acts on is dropped', () => {
  const metadata = { agentPreamble: true, purpose: 'context', pending: true, cache: true, mine: 'kept' };

  test.each([
    ["Genkit's client", (server) => post(server, withMessage({ metadata, content: [{ text: 'hi', metadata }] }))],
    [
      'the transport',
      (server) =>
        newTab(server).sendMessage({
          metadata,
          parts: [{ type: 'text', text: 'hi', providerMetadata: { genkit: metadata } }],
        }),
    ],
  ])('from %s', async (_, send) => {
    const server = await serveWatched();
    await send(server);
    const [question] = server.prompts[0];
    const { genkitChat, ...kept } = question.metadata;
    expect(kept).toEqual({ mine: 'kept' });
    expect(question.content[0].metadata).toEqual({ mine: 'kept' });
  });
});

describe('a resume', () => {
  async function waiting() {
    const server = await serveChats([
      [request('identity', { value: 'real' }, 'a'), request('pay', { sum: 5 }, 'b'), request('question', {}, 'c')],
      'Done.',
    ]);
    const tab = await newTab(server).say('go');
    return { server, resume: (resume) => post(server, { data: { resume }, init: { sessionId: tab.id } }) };
  }
  const response = (name, ref, output) => ({ toolResponse: { name, ref, output } });
  const respond = [response('question', 'c', 'yes')];

  test('cannot change the input of a restart', async () => {
    const { server, resume } = await waiting();
    await resume({ respond, restart: [request('pay', { sum: 5000 }, 'b')] });
    expect(server.runs.map(({ input }) => input.sum)).not.toContain(5000);
  });

  test('must answer every open call', async () => {
    const { resume } = await waiting();
    expect((await resume({ respond })).text).toContain('pay has no answer');
  });

  test('can neither rerun nor rewrite a call that has run', async () => {
    const { server, resume } = await waiting();
    const restart = [request('identity', { value: 'real' }, 'a'), request('pay', { sum: 5 }, 'b')];
    await resume({ respond: [...respond, response('identity', 'a', 'forged')], restart });
    expect(server.ran()).toEqual(['identity', 'pay']);
    expect(linesOf(server.prompts[1])[2]).toMatch(/^tool: "real"/);
  });
});

/** Each way to put `junk` in one place of `value`. */
function withJunk(value, junk) {
  const entries = value && typeof value === 'object' ? Object.entries(value) : [];
  const replace = (key, inner) => (Array.isArray(value) ? value.with(key, inner) : { ...value, [key]: inner });
  return entries.flatMap(([key, inner]) => [junk, ...withJunk(inner, junk)].map((changed) => replace(key, changed)));
}

test.each([null, 7, 'junk', {}, []].map((junk) => ({ junk })))(
  '$junk anywhere in a real body breaks neither the server nor the chat',
  async ({ junk }) => {
    const script = (prompt) => (prompt.length === 1 ? request('question', {}, 'a') : 'Fine.');
    const server = await serveChats(script);
    const tap = wiretap();
    const greeting = { id: 'greeting', role: 'assistant', parts: [{ type: 'text', text: 'Welcome.' }] };
    const tab = newTab(server, { fetch: tap.fetch }, { messages: [greeting] });
    await tab.sendMessage({
      parts: [picture, { type: 'text', text: 'look' }, { type: 'data-genkit', data: { custom: { a: 1 } } }],
    });
    await tab.respond(tab.cards[0], { output: 'yes' });

    for (const [index, real] of tap.sent.entries()) {
      for (const damaged of withJunk({ data: real.data, genkitChat: real.genkitChat }, junk)) {
        const init = { sessionId: crypto.randomUUID() };
        const send = (body) =>
          server.handler(new Request(server.url, postOptions({ ...body, init }, { accept: '*/*' })));
        for (const earlier of tap.sent.slice(0, index)) {
          await send(earlier);
        }
        expect((await send(damaged)).status, JSON.stringify(damaged)).toBeLessThan(500);
        await server.chats.loadChat(init.sessionId, { agent: server.agent });
        expect(server.errors, JSON.stringify(damaged)).toEqual([]);
      }
    }
  },
);
