import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { mapGenkitMessageToUI, messagesFromSnapshot } from 'genkit-chat-transport';
import { describe, expect, test, vi } from 'vitest';
import { linesOf, serveAgent, viaJson } from '../support/agent';
import { chatWith, MemoryStorage, outline, send, transportTo, userSays } from '../support/chat';
import { damaged, expectNoRawError } from '../support/damage';
import { fetchOf, resultFrame, textFrame } from '../support/http';

const v1 = JSON.parse(readFileSync(new URL('../fixtures/format-v1.json', import.meta.url), 'utf8'));

/** Every way to replace one value inside `value`, or all of it, with junk. */
function* damagedVersionsOf(value, depth) {
  yield* [null, 7, 'junk', { v: 1 }];
  if (typeof value !== 'object' || !value || !depth) {
    return;
  }
  for (const [key, inner] of Object.entries(value)) {
    for (const damaged of damagedVersionsOf(inner, depth - 1)) {
      yield Array.isArray(value) ? value.with(key, damaged) : { ...value, [key]: damaged };
    }
  }
}

describe('damage is not fatal', () => {
  test('in a record', async () => {
    for (const {
      chatId,
      item: [key, text],
      restored,
    } of Object.values(v1.records)) {
      const damaged = [...damagedVersionsOf(JSON.parse(text), 2)].map((value) => JSON.stringify(value));
      for (const value of [text.slice(0, -9), '', ...damaged]) {
        const config = { storage: new MemoryStorage([[key, value]]), fetch: fetchOf([textFrame('ok'), resultFrame()]) };
        const messages = transportTo({ url: '/agent' }, config).withTurnInFlight(chatId, viaJson(restored));
        const chat = chatWith({ url: '/agent' }, config, { id: chatId, messages, autoSend: false });
        await chat.resumeStream();
        expect(chat.error, value).toBeUndefined();
      }
    }
  });

  test('in a stamp', () => {
    const snapshot = viaJson(v1.stored.snapshot);
    const holders = snapshot.state.messages
      .flatMap((message) => [message, ...message.content])
      .filter(({ metadata }) => metadata?.genkitChat);
    expect(holders.length).toBeGreaterThan(4);
    for (const { metadata } of holders) {
      const whole = metadata.genkitChat;
      for (metadata.genkitChat of damagedVersionsOf(whole, 3)) {
        expect(messagesFromSnapshot(snapshot).flatMap(outline)).toContain('text Declined.');
      }
      metadata.genkitChat = whole;
    }
  });

  test("in an answer's metadata", async () => {
    const server = await serveAgent(() => 'ok', { store: null });
    const messages = v1.storeless.messages.slice(0, 2);
    for (const genkit of damagedVersionsOf(messages[1].metadata.genkit, 2)) {
      const chat = chatWith(
        server,
        { stateManagement: 'client' },
        { messages: messages.with(1, { ...messages[1], metadata: { genkit } }) },
      );
      await chat.say('next');
      expect(chat.error, JSON.stringify(genkit)).toBeUndefined();
      expect(linesOf(server.prompts.at(-1)).at(-1), JSON.stringify(genkit)).toBe('user: next');
    }
  });
});

describe('junk at any depth gives a result or a clear error', () => {
  const server = { url: '/agent' };
  const answering = () => fetchOf([textFrame('ok'), resultFrame()]);

  /** Restores a chat, and sends a message from it. */
  async function goOnFrom(stored) {
    const onError = vi.fn();
    try {
      const messages = viaJson(messagesFromSnapshot(stored, { needsApproval: ['pay'] }));
      await chatWith(server, { fetch: answering(), onError }, { messages, autoSend: false }).say('next');
    } catch (error) {
      onError(error);
    }
    expectNoRawError(onError.mock.calls[0]?.[0]);
  }

  test.each([
    ['a snapshot and its stamps', v1.stored.snapshot],
    ['a list of messages', v1.stored.snapshot.state.messages],
  ])('in %s', async (_, stored) => {
    await fc.assert(fc.asyncProperty(damaged(stored), goOnFrom), { seed: 1, numRuns: 150 });
  });

  test.each(['question', 'continuation'])('in the record of a %s', async (kind) => {
    const { chatId, item, restored, body } = v1.records[kind];
    const property = fc.asyncProperty(damaged(JSON.parse(item[1])), async (record) => {
      const onError = vi.fn();
      const storage = new MemoryStorage([[item[0], JSON.stringify(record)]]);
      const transport = transportTo(server, { storage, fetch: fetchOf([body]), onError });
      const messages = transport.withTurnInFlight(chatId, viaJson(restored));
      await (await transport.reconnectToStream({ chatId }))?.pipeTo(new WritableStream());
      await (await send(transport, { chatId, messages: [...messages, userSays('next')] })).pipeTo(new WritableStream());
      for (const [error] of onError.mock.calls) {
        expectNoRawError(error);
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });
});

test('a damaged message or part costs no other', () => {
  const messages = [
    null,
    { role: 'user', content: [null, { text: 'q' }] },
    { role: 'model', content: null },
    { role: 'model', content: [{ text: 'a' }, 7] },
  ];
  expect(messagesFromSnapshot({ state: { messages } }).map(outline)).toEqual([['text q'], ['text a']]);
});

test.each([
  [null, []],
  [[null, { toolRequest: null, text: 'a' }], ['text a']],
])('a message with the content %j can be mapped', (content, shown) => {
  expect(outline(mapGenkitMessageToUI({ role: 'model', content }))).toEqual(shown);
});

describe('a later version', () => {
  test.each([
    [1, 'mine'],
    [2, 'restored-0'],
  ])('of the stamp is not read: with v %i the id is %s', (v, id) => {
    const turn = { questions: [{ id: 'mine', role: 'user', parts: [{ type: 'text' }] }], answerId: 'a' };
    const question = { role: 'user', content: [{ text: 'q' }], metadata: { genkitChat: { v, turn } } };
    expect(messagesFromSnapshot({ state: { messages: [question] } })[0]).toMatchObject({ id, parts: [{ text: 'q' }] });
  });

  test('of the record is not resumed', async () => {
    const { chatId, item } = v1.records.question;
    const storage = new MemoryStorage([[item[0], JSON.stringify({ ...JSON.parse(item[1]), v: 2 })]]);
    expect(await transportTo({ url: '/agent' }, { storage, fetch: vi.fn() }).reconnectToStream({ chatId })).toBeNull();
  });
});
