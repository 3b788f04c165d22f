import { messagesFromSnapshot } from 'genkit-chat-transport';
import { describe, expect, test, vi } from 'vitest';
import { linesOf, request, serveAgent } from '../support/agent';
import { chatWith, expectRestoreToEqualScreen, outline, reload, transportTo } from '../support/chat';
import { serveBytes } from '../support/http';

const file = { type: 'file', filename: 'scan.png', mediaType: 'image/png', url: 'data:image/png;base64,AAAA' };
const approvals = { needsApproval: ['pay'] };

describe('a restore', () => {
  test('equals the screen: ids, metadata, steps, files and their names', async () => {
    const drawn = { media: { url: file.url, contentType: 'image/png' } };
    const server = await serveAgent([
      [{ reasoning: 'hm' }, 'Look.', request('note', { text: 'n' }), request('write', { name: 'f', text: 't' })],
      ['Here.', drawn],
      [],
    ]);
    const chat = chatWith(server);
    await chat.sendMessage({
      parts: [file, { type: 'text', text: '' }, { type: 'data-quote', data: 1 }, { type: 'text', text: 'see' }],
      metadata: { page: 2 },
    });
    await chat.say('and?');
    await expectRestoreToEqualScreen(server, chat);
    const loaded = await transportTo(server).loadChat(chat.id);
    expect(loaded).toEqual({
      messages: messagesFromSnapshot(await server.snapshotOf(chat)),
      custom: { notes: ['n'] },
      artifacts: [{ name: 'f', parts: [{ text: 't' }] }],
    });
  });

  test('of a new chat is empty', async () => {
    const empty = { messages: [], custom: undefined, artifacts: [] };
    for (const server of [await serveAgent([]), await serveBytes('{"result":null}'), await serveBytes('{}')]) {
      expect(await transportTo(server).loadChat(crypto.randomUUID())).toEqual(empty);
    }
    expect(messagesFromSnapshot(undefined)).toEqual([]);
  });

  test.each([
    [404, 'Cannot POST', /HTTP 404.*getSnapshotDataAction/],
    [404, 'The page could not be found\n\nNOT_FOUND', /HTTP 404/],
    [200, '<html>', /an HTML page/],
    [500, '{"status":"INTERNAL","message":"Internal Error"}', /^INTERNAL/],
  ])('fails, and is not empty, on HTTP %i %s', async (status, body, message) => {
    await expect(transportTo(await serveBytes(body, { status })).loadChat(crypto.randomUUID())).rejects.toThrow(
      message,
    );
  });

  test('asks a route beside the url, with its query', async () => {
    const fetch = vi.fn(async () => Response.json({}));
    for (const url of ['/a', '/a/', 'https://example.com/a?key=1/2']) {
      await transportTo({ url }, { fetch }).loadChat(crypto.randomUUID());
    }
    expect(fetch.mock.calls.map(([url]) => url)).toEqual([
      '/a/getSnapshot',
      '/a/getSnapshot',
      'https://example.com/a/getSnapshot?key=1/2',
    ]);
  });

  test('leaves an approval open to be answered, once among two tabs', async () => {
    const server = await serveAgent([request('pay', { sum: 3 }), 'Paid.']);
    const first = await chatWith(server, approvals).say('pay');
    const second = await reload(server, first, approvals);
    for (const tab of [second, first]) {
      await tab.decide(tab.cards[0], { approved: true });
    }
    expect(second.answer).toBe('Paid.');
    expect(first.status).toBe('error');
    expect(server.ran()).toEqual(['pay']);
    await expectRestoreToEqualScreen(server, second, approvals);
  });

  test('of a failed turn ends in its question, which is then asked once', async () => {
    const server = await serveAgent(['a1', new Error('busy'), 'a2']);
    const chat = await reload(server, await chatWith(server).say('q1', 'q2'));
    expect(chat.lines).toEqual(['user: q1', 'assistant: a1', 'user: q2']);
    await chat.sendMessage();
    expect(linesOf(server.prompts[2])).toEqual(['user: q1', 'model: a1', 'user: q2']);
  });

  test('gives the state that the agent will go on from, not that of turns that failed', async () => {
    const note = (text) => request('note', { text });
    const server = await serveAgent([
      note('lost'),
      new Error('busy'),
      note('kept'),
      'ok',
      note('lost'),
      new Error('busy'),
    ]);
    const chat = await chatWith(server).say('q1');
    expect((await transportTo(server).loadChat(chat.id)).custom).toBeUndefined();
    await chat.say('q2', 'q3');
    expect((await transportTo(server).loadChat(chat.id)).custom).toEqual({ notes: ['kept'] });
  });

  test('takes a message whose empty content Go has left out', () => {
    const messages = [{ role: 'user', content: [{ text: 'q' }] }, { role: 'model' }];
    expect(messagesFromSnapshot({ state: { messages } }).map(outline)).toEqual([['text q'], []]);
    expect(messagesFromSnapshot(messages).map(outline)).toEqual([['text q']]);
  });

  test('hides what middleware added', async () => {
    const addContext = (modelRequest, next) => {
      const last = modelRequest.messages.at(-1);
      if (last.role === 'user') {
        last.content.push({ text: 'context' });
      }
      modelRequest.messages.push({ role: 'user', content: [{ text: 'injected' }] });
      return next(modelRequest);
    };
    const server = await serveAgent([request('identity', {}), 'ok'], { use: [addContext] });
    const chat = await chatWith(server).say('q');
    expect(JSON.stringify(await server.snapshotOf(chat))).toMatch(/context.*injected/);
    await expectRestoreToEqualScreen(server, chat);
  });
});
