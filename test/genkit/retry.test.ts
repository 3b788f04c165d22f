import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { chatWith, MemoryStorage, until } from '../support/chat';
import { data, resultFrame, textFrame } from '../support/http';
import { pass, replayable, useFakeClock } from '../support/slow-network';

const replayOf = (...frames) => new Response(frames.join(''), replayable);

beforeEach(useFakeClock);
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** Sends a turn whose connection drops after one token. `reconnected` answers each later request. */
function dropped(reconnected, config?) {
  const times = [];
  const fetch = vi.fn(async () => (times.push(Date.now()) === 1 ? replayOf(textFrame('One')) : reconnected()));
  const chat = chatWith({ url: '/agent' }, { fetch, ...config });
  void chat.say('go');
  return { chat, fetch, waits: () => times.slice(1).map((time, index) => time - times[index]) };
}

test.each([
  [0, [250, 500, 1000, 2000, 4000, 7500, 7500]],
  [1, [500, 1000, 2000, 4000, 8000, 15_000, 15_000]],
])('waits double up to a cap, with a jitter of %i', async (random, expected) => {
  vi.spyOn(Math, 'random').mockReturnValue(random);
  const { waits } = dropped(() => Promise.reject(new TypeError('offline')), { reconnect: { maxAttempts: 7 } });
  await pass(200_000);
  expect(waits()).toEqual(expected);
});

test('the first wait is an option', async () => {
  vi.spyOn(Math, 'random').mockReturnValue(1);
  const { waits } = dropped(replayOf, { reconnect: { maxAttempts: 2, initialDelayMs: 30 } });
  await pass(1000);
  expect(waits()).toEqual([30, 60]);
});

test('five replays that bring nothing new end in an error, and keep the text', async () => {
  const { chat, fetch } = dropped(() => replayOf(textFrame('One')));
  await pass(60_000);
  await until(() => expect(chat.error.message).toMatch(/^UNAVAILABLE/));
  expect(fetch).toHaveBeenCalledTimes(6);
  expect(chat.answer).toBe('One');
});

test('a replay that brings a new frame starts the count anew', async () => {
  const frames = [textFrame('One')];
  const longerEachTime = () => {
    frames.push(frames.length < 5 ? textFrame('.') : resultFrame());
    return replayOf(...frames);
  };
  const { chat } = dropped(longerEachTime, { reconnect: { maxAttempts: 1 } });
  await pass(10_000);
  await chat.shows('One....');
});

test('a replay that is cut earlier than the one before repeats nothing', async () => {
  const replies = [replayOf(), replayOf(textFrame('One'), textFrame(' two'), resultFrame())];
  const { chat } = dropped(() => replies.shift());
  await pass(5000);
  await chat.shows('One two');
});

test.each([429, 500, 502, 503])('a reconnect that gets HTTP %i is tried again', async (status) => {
  const replies = [new Response('', { status }), replayOf(textFrame('One'), textFrame(' two'), resultFrame())];
  const { chat } = dropped(() => replies.shift());
  await pass(5000);
  await chat.shows('One two');
});

test.each([
  ['HTTP 403', () => new Response('', { status: 403 })],
  ['a broken frame', () => replayOf('data: {\n\n')],
  ["the agent's own outage", () => replayOf(data({ error: { status: 'UNAVAILABLE' } }))],
])('a reconnect that gets %s is not', async (_, reconnected) => {
  const { fetch } = dropped(reconnected);
  await pass(60_000);
  expect(fetch).toHaveBeenCalledTimes(2);
});

test('the turn itself is not posted again after HTTP 429', async () => {
  const fetch = vi.fn(async () => new Response('', { status: 429 }));
  void chatWith({ url: '/agent' }, { fetch }).say('go');
  await pass(60_000);
  expect(fetch).toHaveBeenCalledOnce();
});

test('a reconnect names its stream, and a snapshot that no agent can run from', async () => {
  const { chat, fetch } = dropped(() => replayOf(resultFrame()));
  await pass(1000);
  const { headers, body } = fetch.mock.calls[1][1];
  expect(headers).toMatchObject({ accept: 'text/event-stream', 'x-genkit-stream-id': 's' });
  expect(JSON.parse(body)).toEqual({ data: {}, init: { sessionId: chat.id, snapshotId: 'reconnect' } });
});

test('Stop during a wait ends it, and nothing more is sent or kept', async () => {
  const storage = new MemoryStorage();
  const { chat, fetch } = dropped(replayOf, { storage, reconnect: { initialDelayMs: 10_000 } });
  await pass(1000);
  expect(vi.getTimerCount()).toBe(1);
  await chat.stop();
  await pass(0);
  expect(vi.getTimerCount()).toBe(0);
  expect(fetch).toHaveBeenCalledOnce();
  expect(storage.size).toBe(0);
});
