import { readFileSync } from 'node:fs';
import { completeToolCalls, messagesFromSnapshot, rewindable } from 'genkit-chat-transport';
import { describe, expect, test } from 'vitest';
import { linesOf, responsesIn, serveAgent, stores, viaJson } from '../support/agent';
import { chatWith, comparable, MemoryStorage, outline, transportTo } from '../support/chat';
import { fetchOf, resultFrame, textFrame } from '../support/http';

const v1 = JSON.parse(readFileSync(new URL('../fixtures/format-v1.json', import.meta.url), 'utf8'));
const approvals = { needsApproval: ['pay'] };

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

describe('version 1 opens whole', () => {
  test('a snapshot restores the screen that wrote it', () => {
    expect(comparable(messagesFromSnapshot(v1.stored.snapshot, approvals))).toEqual(comparable(v1.stored.messages));
  });

  test('stored messages and their snapshot go on together', async () => {
    const { snapshot, messages } = v1.stored;
    const store = stores.InMemorySessionStore();
    await store.saveSnapshot(snapshot.snapshotId, () => snapshot);
    const server = await serveAgent(['Paid.'], { store: rewindable(store), use: [completeToolCalls()] });
    const chat = chatWith(server, approvals, { id: snapshot.sessionId, messages: viaJson(messages) });
    await chat.decide(chat.cards.at(-1), { approved: true });
    expect(chat.answer).toBe('Paid.');
    expect(server.ran()).toEqual(['pay']);
    expect(new Set(responsesIn(server.prompts[0]).map(({ ref }) => ref))).toEqual(new Set(['0', undefined]));
  });

  test('the messages of an agent without a store give back its state', async () => {
    const server = await serveAgent(['ok'], { store: null });
    await chatWith(server, {}, { id: v1.storeless.state.sessionId, messages: viaJson(v1.storeless.messages) }).say(
      'next',
    );
    expect(server.turns[0].init.state).toEqual(v1.storeless.state);
  });

  test.each(['question', 'continuation'])('the record of a %s resumes', async (kind) => {
    const { chatId, item, restored, body, shown } = v1.records[kind];
    const config = { ...approvals, storage: new MemoryStorage([item]), fetch: fetchOf([body]) };
    const messages = transportTo({ url: '/agent' }, config).withTurnInFlight(chatId, viaJson(restored));
    const chat = chatWith({ url: '/agent' }, config, { id: chatId, messages });
    await chat.resumeStream();
    expect(chat.messages.map(outline)).toEqual(shown);
  });
});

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
