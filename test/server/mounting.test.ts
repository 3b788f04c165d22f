import { getRequestListener } from '@hono/node-server';
import express from 'express';
import { createChatServer } from 'genkit-chat-transport/server';
import { Hono } from 'hono';
import { describe, expect, test } from 'vitest';
import { defineAgent, genkitBeta, hold, request, stores } from '../support/agent';
import { until } from '../support/chat';
import { asking, expectReloadToMatch, genkitOf, loadedLines, post, postOptions } from '../support/chat-requests';
import { newTab, openTab, serveChats, untilStopped } from '../support/chat-server';
import { serve } from '../support/http';

const listenerOf = (handler) => getRequestListener(handler, { overrideGlobalObjects: false });
const overHttp = async (listener) => ({ url: (await serve(listener)).url, fetch });

/** Each gives the `url` and the `fetch` that reach the handler. */
const hosts = {
  'Next.js': (handler) => ({ url: 'http://localhost/agent', fetch: (url, init) => handler(new Request(url, init)) }),
  Hono: (handler) => overHttp(listenerOf(new Hono().post('/agent/*', ({ req }) => handler(req.raw)).fetch)),
  Express: (handler) => overHttp(express().use('/agent', listenerOf(handler))),
};

describe.each(Object.entries(hosts))('on %s', (_, mount) => {
  test('a chat is answered, stopped and loaded', async () => {
    const server = await serveChats([request('pay', { sum: 5 }), ['Paid', untilStopped()]]);
    const host = await mount(server.handler);
    const tab = await newTab(host, host).say('pay');
    const turn = tab.decide(tab.cards[0], { approved: true });
    await tab.shows('Paid');
    await tab.via.stop(tab.id);
    await turn;
    expect(genkitOf(tab).stopped).toBe(true);
    await expectReloadToMatch(host, tab, host);
  });

  // Vitest fails the run on an unhandled rejection.
  test.each([
    ['finishes', ' a time.', 'Once upon a time.'],
    ['fails', new Error('gone'), 'Once upon'],
  ])('a client may leave a turn that then %s', async (_, ending, stored) => {
    const pause = hold();
    const turns = [];
    const server = await serveChats([['Once upon', pause, ending]], { waitUntil: (turn) => turns.push(turn) });
    const host = await mount(server.handler);
    const body = asking('story');
    const sender = await host.fetch(host.url, postOptions(body));
    const follower = await host.fetch(
      host.url,
      postOptions(body, { 'x-genkit-stream-id': sender.headers.get('x-genkit-stream-id') }),
    );
    await pause.reached;
    await Promise.all([sender.body.cancel(), follower.body.cancel()]);
    pause.release();
    await Promise.all(turns);
    expect((await openTab(server, { id: body.init.sessionId })).answer).toBe(stored);
  });

  test('a client may leave in the middle of its body', async () => {
    const arrived = hold();
    const replies = [];
    const server = await serveChats([]);
    const host = await mount((incoming) => {
      replies.push(server.handler(incoming));
      void arrived();
      return replies[0];
    });
    const { readable, writable } = new TransformStream();
    const writer = writable.getWriter();
    const sending = host.fetch(host.url, { ...postOptions(''), body: readable, duplex: 'half' }).catch(String);
    await writer.write(Buffer.from('{"data":'));
    await arrived.reached;
    await writer.abort(new Error('left'));
    await sending;
    expect((await replies[0]).status).toBe(400);
    expect(server.errors).toEqual([]);
  });
});

test('behind express.json(), the error names the body parser', async () => {
  const server = await serveChats([]);
  const host = await overHttp(express().use(express.json()).use('/agent', listenerOf(server.handler)));
  expect((await post(host, asking('hi'))).text).toContain('body parser');
});

test('headers come before the first token, and heartbeats while there is none', async () => {
  const pause = hold();
  const server = await serveChats([[pause, 'Late.']], { heartbeatMs: 20 });
  const body = asking('hi');
  const response = await fetch(server.url, postOptions(body));
  expect(response.headers.get('x-accel-buffering')).toBe('no');
  expect(response.headers.get('cache-control')).toContain('no-transform');
  const stored = () => server.store.getSnapshot({ sessionId: body.init.sessionId });
  const first = await stored();
  expect(first.status).toBe('pending');
  await until(async () => expect((await stored()).heartbeatAt).not.toBe(first.heartbeatAt));

  let text = '';
  for await (const piece of response.body.pipeThrough(new TextDecoderStream())) {
    text += piece;
    if (/data: {4,}$/.test(text)) {
      pause.release();
    }
  }
  expect(text).toContain('Late.');
});

test('the transport replaces a connection that has gone silent', async () => {
  const server = await serveChats(['Here.'], { heartbeatMs: 50 });
  const connections = [];
  async function silentAtFirst(url, init) {
    const response = await fetch(url, init);
    return connections.push(response) === 1 ? new Response(new ReadableStream(), response) : response;
  }
  expect((await newTab(server, { fetch: silentAtFirst }).say('hi')).answer).toBe('Here.');
  expect(server.prompts).toHaveLength(1);
});

test("the store's own stream manager is used, and gets JSON text", async () => {
  const streamManager = new genkitBeta.InMemoryStreamManager();
  const store = Object.assign(stores.InMemorySessionStore(), { streamManager });
  const written = [];
  const open = streamManager.open.bind(streamManager);
  streamManager.open = async (id) => {
    const writer = await open(id);
    const noting = (method) => (value) => writer[method](written[written.push(value) - 1]);
    return { write: noting('write'), done: noting('done') };
  };
  await newTab(await serveChats([request('note', { text: 'a' }), 'Done.'], { store })).say('hi');
  await until(() => expect(JSON.parse(written.at(-1)).finishReason).toBe('stop'));
});

test('a waitUntil that throws does not cost the turn', async () => {
  function waitUntil() {
    throw new Error('outside a request');
  }
  const server = await serveChats(['Here.'], { waitUntil });
  expect(await loadedLines(await newTab(server).say('hi'))).toEqual(['user: hi', 'assistant: Here.']);
  expect(server.errors).toHaveLength(1);
});

describe('a mistake in the set-up is named', () => {
  test.each([
    ['store', {}],
    ['heartbeatMs', { store: stores.InMemorySessionStore(), heartbeatMs: 0 }],
    ['heartbeatMs', { store: stores.InMemorySessionStore(), heartbeatMs: Infinity }],
    ['maxRequestBytes', { store: stores.InMemorySessionStore(), maxRequestBytes: Number.NaN }],
  ])('a bad %s option', (name, options) => {
    expect(() => createChatServer(options)).toThrow(name);
  });

  test.each([
    ['no store', 'chats.store', (chats) => ({ store: null, use: chats.middleware() })],
    ['a store of its own', 'chats.store', (chats) => ({ use: chats.middleware() })],
    ['no middleware', 'chats.middleware', (chats) => ({ store: chats.store })],
  ])('an agent with %s', async (_, missing, configOf) => {
    const { chats } = await serveChats([]);
    const { agent } = defineAgent(['Done.'], configOf(chats));
    const tab = await newTab(await overHttp(listenerOf(chats.handler(agent)))).say('hi');
    expect(tab.error.message).toContain(missing);
  });
});
