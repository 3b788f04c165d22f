import { afterEach, describe, expect, test, vi } from 'vitest';
import { chatWith, chunksOf, send, transportTo, typesOf, until } from '../support/chat';
import { resultFrame, serveBytes, textFrame } from '../support/http';
import { openResponse, pass, replayable, useFakeClock } from '../support/slow-network';

const hello = textFrame('Hello') + resultFrame();

afterEach(() => vi.useRealTimers());

describe('the connection closes', () => {
  test('on a cancel', async () => {
    const server = await serveBytes(textFrame('a'), { staysOpen: true });
    for await (const _ of await send(transportTo(server))) {
      break;
    }
    await until(() => expect(server.seen.closed).toBe(1));
  });

  test('when a result or an error body is never ended', async () => {
    const servers = [
      await serveBytes(hello, { staysOpen: true }),
      await serveBytes('busy', { staysOpen: true, status: 503 }),
    ];
    const [done, refused] = await Promise.all(servers.map((server) => chatWith(server).say('hi')));
    expect(done.answer).toBe('Hello');
    expect(refused.error.message).toBe('UNAVAILABLE: HTTP 503 (busy).');
    for (const { seen } of servers) {
      await until(() => expect(seen.closed).toBe(1));
    }
  });

  test('on Stop while the body is read', async () => {
    const server = await serveBytes(textFrame('One'), { staysOpen: true });
    await chatWith(server).sayAndStop('go', 'One');
    await until(() => expect(server.seen.closed).toBe(1));
  });

  test('on Stop while the body is read, though the fetch ignores its signal', async () => {
    const body = openResponse(textFrame('One'));
    await chatWith({ url: '/agent' }, { fetch: async () => body.response }).sayAndStop('go', 'One');
    await until(() => expect(body.isCancelled).toBe(true));
  });

  test("on an error's body that never stops coming", async () => {
    const cancel = vi.fn();
    const pull = (controller) => controller.enqueue(Buffer.alloc(100_000, 'x'));
    const fetch = async () => new Response(new ReadableStream({ pull, cancel }), { status: 503 });
    const chunks = await chunksOf(send(transportTo({ url: '/agent' }, { fetch })));
    expect(typesOf(chunks)).toEqual(['start', 'error', 'finish']);
    expect(cancel).toHaveBeenCalled();
  });
});

describe('a long silence', () => {
  function start(first, config?) {
    useFakeClock();
    const fetch = vi.fn(async () => new Response(textFrame('One') + textFrame(' two') + resultFrame(), replayable));
    const chat = chatWith({ url: '/agent' }, { fetch: fetch.mockResolvedValueOnce(first.response), ...config });
    void chat.say('go');
    return { chat, fetch };
  }

  test('is given a minute, and then the stream is picked up anew', async () => {
    const first = openResponse(textFrame('One'), replayable);
    const { chat } = start(first);
    await pass(59_000);
    expect(first.isCancelled).toBe(false);
    await pass(2000);
    expect(first.isCancelled).toBe(true);
    await chat.shows('One two');
  });

  test('counts from the last byte, even that of a comment', async () => {
    const first = openResponse(textFrame('One'), replayable);
    const { fetch } = start(first);
    await pass(50_000);
    first.write(': ping\n\n');
    await pass(50_000);
    expect(fetch).toHaveBeenCalledOnce();
    await pass(11_000);
    expect(fetch).toHaveBeenCalledTimes(2);
  });

  test.each([
    ['without a stream manager', {}, {}],
    ['with reconnect off', replayable, { reconnect: false }],
  ])('is waited out %s', async (_, init, config) => {
    const first = openResponse(textFrame('One'), init);
    const { chat } = start(first, config);
    await pass(600_000);
    first.write(textFrame(' late') + resultFrame());
    await chat.shows('One late');
  });

  test('of a reconnect that is never answered uses up an attempt', async () => {
    const { chat, fetch } = start(openResponse(textFrame('One'), replayable), { reconnect: { maxAttempts: 2 } });
    fetch.mockReturnValue(new Promise(() => {}));
    await pass(200_000);
    expect(fetch).toHaveBeenCalledTimes(3);
    await until(() => expect(chat.error.message).toMatch(/^UNAVAILABLE/));
  });

  test('outlasts a proxy that cuts each quiet connection', async () => {
    const cutSoon = () => {
      const body = openResponse(textFrame('One'), replayable);
      setTimeout(body.end, 5000);
      return body;
    };
    const first = openResponse(textFrame('One'), replayable);
    const { chat, fetch } = start(first, { reconnect: { maxAttempts: 2 } });
    for (let count = 0; count < 8; count++) {
      fetch.mockImplementationOnce(async () => cutSoon().response);
    }
    first.end();
    await pass(50_000);
    await chat.shows('One two');
    expect(fetch).toHaveBeenCalledTimes(10);
  });

  test('leaves no timer once the turn is over', async () => {
    const first = openResponse(hello, replayable);
    first.end();
    const { chat } = start(first);
    await chat.shows('Hello');
    expect(vi.getTimerCount()).toBe(0);
  });
});
