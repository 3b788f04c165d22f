import { describe, expect, test, vi } from 'vitest';
import { hold, request, serveAgent } from '../support/agent';
import { chatWith, MemoryStorage, outline } from '../support/chat';
import { resultFrame, textFrame } from '../support/http';

const reconnect = { initialDelayMs: 1 };
const durable = (script, options?) => serveAgent(script, { durable: true, ...options });
const replayOf = (...frames) => new Response(frames.join(''), { headers: { 'x-genkit-stream-id': 's' } });

describe('a dropped connection', () => {
  test('heals unseen, however often, with fresh headers', async () => {
    const pauses = [hold(), hold(), hold()];
    const server = await durable([
      ['1', pauses[0], request('note', { text: 'n' })],
      ['2', pauses[1], '3', pauses[2], '4'],
    ]);
    let count = 0;
    const chat = chatWith(server, {
      reconnect: { ...reconnect, maxAttempts: 2 },
      headers: () => ({ n: `${count++}` }),
    });
    const turn = chat.say('go');
    for (const [index, shown] of ['1', '12', '123'].entries()) {
      await chat.shows(shown);
      server.drop();
      pauses[index].release();
    }
    await turn;
    expect(outline(chat.lastMessage)).toEqual(['text 1', 'note {"text":"n"} → "noted"', 'text 234']);
    expect(chat.dataOf('data-custom')).toHaveLength(1);
    expect(server.prompts).toHaveLength(2);
    expect(new Set(server.turns.map(({ headers }) => headers.n)).size).toBe(server.turns.length);
  });

  test.each([
    [204, /stream is gone/],
    [401, /UNAUTHENTICATED/],
  ])('is not retried after HTTP %i', async (status, message) => {
    const fetch = vi.fn(async () => new Response(null, { status })).mockResolvedValueOnce(replayOf(textFrame('One')));
    const chat = await chatWith({ url: '/agent' }, { fetch, reconnect }).say('go');
    expect(chat.answer).toBe('One');
    expect(fetch.mock.calls).toHaveLength(2);
    expect(chat.error.message).toMatch(message);
  });

  test('is an error without a stream manager, and keeps the text', async () => {
    const storage = new MemoryStorage();
    const server = await serveAgent([['One', hold()]]);
    const chat = chatWith(server, { reconnect, storage });
    const turn = chat.say('go');
    await chat.shows('One');
    server.drop();
    await turn;
    expect(chat.answer).toBe('One');
    expect(chat.error.message).toContain('connection ended');
    expect(server.turns).toHaveLength(1);
    expect(storage.size).toBe(0);
  });

  test('runs nothing if the reconnect reaches a server without a stream manager', async () => {
    const server = await serveAgent(['twice']);
    const fetch = vi.fn(globalThis.fetch).mockResolvedValueOnce(replayOf(textFrame('One')));
    const chat = await chatWith(server, { fetch, reconnect }).say('go');
    expect(chat.status).toBe('error');
    expect(server.turns).toHaveLength(1);
    expect(server.prompts).toEqual([]);
  });

  test('can be resumed by hand, and a client tool then runs once', async () => {
    const open = { ...request('question', {}), metadata: { interrupt: true } };
    const frames = [
      textFrame('One'),
      `data: ${JSON.stringify({ message: { modelChunk: { role: 'tool', content: [open] } } })}\n\n`,
    ];
    const fetch = vi
      .fn(async () => replayOf(...frames, resultFrame({ finishReason: 'interrupted' })))
      .mockResolvedValueOnce(replayOf(...frames));
    const onToolCall = vi.fn();
    const chat = await chatWith({ url: '/agent' }, { fetch, reconnect: false }, { onToolCall }).say('go');
    await chat.resumeStream();
    await chat.resumeStream();
    expect(chat.lines).toEqual(['user: go', 'assistant: One']);
    expect(onToolCall.mock.calls).toHaveLength(1);
    expect(fetch.mock.calls).toHaveLength(2);
  });
});
