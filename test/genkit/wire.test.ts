import { appRoute } from '@genkit-ai/next';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { defineAgent, request } from '../support/agent';
import { chatWith, outline, until } from '../support/chat';
import { data, fetchOf, modelFrame, patchFrame, resultFrame, serveBytes, textFrame, toolFrame } from '../support/http';

const hello = textFrame('Hel') + textFrame('lo') + resultFrame();
const denied = { status: 'PERMISSION_DENIED', message: 'not yours' };
const chatOver = (reads, config?) => chatWith({ url: '/agent' }, { fetch: fetchOf(reads), ...config }).say('hi');
const jsToken = (text, index = 0) => data({ message: { modelChunk: { role: 'model', index, content: [{ text }] } } });

describe('every dialect reads the same', () => {
  test.each([
    ['CRLF', hello.replaceAll('\n', '\r\n')],
    ['CR', hello.replaceAll('\n', '\r')],
    ['a byte order mark', `\uFEFF${hello}`],
    ['no space after the colon', hello.replaceAll('data: ', 'data:')],
    ['bare envelopes', hello.replaceAll('data: ', '').replaceAll('\n\n', '\n')],
    ['no line end after the result', hello.trimEnd()],
    ['comments, ids and named events', `: hi\n\nid: 1\nretry: 5\n\nevent: ping\ndata: pong\n\ndata:\n\n${hello}`],
    ['a frame on several data lines', hello.replace('{"message"', '{\ndata: "message"')],
    ['frames after the result', `${hello}${textFrame('!')}END`],
    ['unknown chunks and envelopes', data({ message: { novel: 1 } }) + data({ beat: 1 }) + hello],
    [
      'chunks without content',
      data({ message: { modelChunk: {} } }) + data({ message: { modelChunk: { content: null } } }) + hello,
    ],
    ['a result alone', JSON.stringify({ result: { message: { role: 'model', content: [{ text: 'Hello' }] } } })],
  ])('%s', async (_, body) => {
    const chat = await chatOver([body]);
    expect(chat.error).toBeUndefined();
    expect(outline(chat.lastMessage)).toEqual(['text Hello']);
  });

  test('a stream that Flask labels as HTML', async () => {
    const chat = await chatWith(await serveBytes(hello, { headers: { 'content-type': 'text/html' } })).say('hi');
    expect(chat.answer).toBe('Hello');
  });

  test("Next.js's own route, for an answer and for a failure", async () => {
    const route = appRoute(defineAgent([['Hel', 'lo'], new Error('down')]).agent);
    const fetch = (url, init) => route(new Request(url, init));
    const chat = await chatWith({ url: 'http://localhost/agent' }, { fetch }).say('1', '2');
    expect(chat.lines).toEqual(['user: 1', 'assistant: Hello', 'user: 2']);
    expect(chat.error.message).toBe('INTERNAL: down');
  });

  test('a response split at any bytes gives the same message', async () => {
    const words = ['žluť ', '🐢', '"}]}}}', '\\', '\n\ndata: {"result":{}}\n\n', '日本語', 'END', '\u2028'];
    const body = Buffer.from(
      [
        ...words.map((word) => jsToken(word)),
        data({ message: { modelChunk: { role: 'model', index: 0, content: [{ text: 'a' }, { text: 'b' }] } } }),
        ': ping\r\n\r\n',
        modelFrame(request('forecast', { city: 'Köln' })),
        toolFrame({ toolResponse: { name: 'forecast', output: '☀' } }),
        jsToken('one', 2),
        jsToken('two', 3),
        resultFrame(),
      ].join(''),
    );
    await fc.assert(
      fc.asyncProperty(fc.uniqueArray(fc.nat(body.length), { maxLength: 40 }), async (cuts) => {
        const bounds = [0, ...cuts.sort((a, b) => a - b)];
        const chat = await chatOver(bounds.map((start, index) => body.subarray(start, bounds[index + 1])));
        expect(outline(chat.lastMessage)).toEqual([
          `text ${words.join('')}ab`,
          'forecast {"city":"Köln"} → "☀"',
          'text one',
          'text two',
        ]);
      }),
      { seed: 1, numRuns: 150 },
    );
  });
});

describe('one clear error', () => {
  test.each([
    ['Express', `error: ${JSON.stringify({ error: denied })}\n\n`],
    ['Next.js', `error: ${JSON.stringify(denied)}\n\nEND`],
    ['Go and Python', data({ error: denied })],
    [
      'a failed result',
      resultFrame({ finishReason: 'failed', error: { ...denied, message: 'PERMISSION_DENIED: not yours' } }),
    ],
  ])('for the error frame of %s', async (_, frame) => {
    const server = await serveBytes([textFrame('So far'), frame]);
    const chat = await chatWith(server).say('hi');
    expect(chat.error.message).toBe('PERMISSION_DENIED: not yours');
    expect(chat.answer).toBe('So far');
    expect(server.seen.requests).toBe(1);
  });

  test.each([
    [403, JSON.stringify(denied), 'PERMISSION_DENIED: not yours'],
    [403, JSON.stringify({ error: denied }, null, 2), 'PERMISSION_DENIED: not yours'],
    [403, `error: ${JSON.stringify(denied)}\n\nEND`, 'PERMISSION_DENIED: not yours'],
    [403, 'not yours\n', 'PERMISSION_DENIED: HTTP 403 (not yours).'],
    [400, 'BEWARE: bad input\n', 'INVALID_ARGUMENT: HTTP 400 (BEWARE: bad input).'],
    [401, '{"error":"token expired"}', 'UNAUTHENTICATED: HTTP 401 (token expired).'],
    [404, '<!DOCTYPE html><pre>Cannot POST', 'NOT_FOUND: HTTP 404 (an HTML page). Check the url option.'],
    [413, '', 'INVALID_ARGUMENT: HTTP 413 (no text).'],
    [502, `<html>${'gateway '.repeat(50_000)}`, 'UNAVAILABLE: HTTP 502 (an HTML page).'],
    [200, '\n<html>\n<title>Sign in', "UNKNOWN: The route's answer is not Genkit's (an HTML page)."],
    [200, 'OK', "UNKNOWN: The route's answer is not Genkit's (OK)."],
    [200, '', 'UNAVAILABLE: The connection ended before the answer was complete.'],
  ])('for HTTP %i, case %#', async (status, body, message) => {
    const server = await serveBytes(body, { status });
    const chat = await chatWith(server).say('hi');
    expect(chat.error.message).toEqual(message);
    expect(chat.lines).toEqual(['user: hi']);
    expect(server.seen.requests).toBe(1);
  });

  test.each([
    ['broken JSON', `data: {"message\n\n${hello}`, /^DATA_LOSS: A frame is not Genkit's JSON/],
    ["a flow's string chunk", data({ message: 'text' }), /^DATA_LOSS: A frame is not Genkit's JSON/],
    ['content that is no list', data({ message: { modelChunk: { content: 'text' } } }), /^DATA_LOSS/],
    ['a body that ends between frames', '', /ended before the answer was complete/],
    ['a body that ends inside a frame', 'data: {"message":{"mo', /ended before the answer was complete/],
    [
      'a patch without its base',
      patchFrame({ op: 'add', path: '/a/b', value: 1 }),
      /does not fit the custom state \(add \/a\/b\)/,
    ],
    ['a long reason', data({ error: { message: 'x'.repeat(9000) } }), /^UNKNOWN: x{400,500}…$/],
  ])('for %s, after the text so far', async (_, rest, message) => {
    const chat = await chatOver([jsToken('So far') + rest]);
    expect(chat.error.message).toMatch(message);
    expect(chat.lastMessage.parts[1]).toMatchObject({ text: 'So far', state: 'done' });
  });

  test('for a server that is not there', async () => {
    const server = await serveBytes('');
    server.close();
    expect((await chatWith(server).say('hi')).error.message).toMatch(/^UNAVAILABLE: The connection failed/);
  });

  test.each([
    ['is still growing', `data: "${'x'.repeat(2000)}`],
    ['came whole', textFrame('x'.repeat(2000))],
  ])('for an oversized frame that %s', async (_, frame) => {
    const server = await serveBytes(frame, { staysOpen: true });
    const chat = await chatWith(server, { maxFrameLength: 1000 }).say('hi');
    expect(chat.error.message).toMatch(/maxFrameLength \(1000\)/);
    await until(() => expect(server.seen.closed).toBe(1));
  });
});
