import { readFileSync } from 'node:fs';
import { completeToolCalls, messagesFromSnapshot, rewindable } from 'genkit-chat-transport';
import { describe, expect, test } from 'vitest';
import { responsesIn, serveAgent, stores, viaJson } from '../support/agent';
import { chatWith, comparable, MemoryStorage, outline, transportTo } from '../support/chat';
import { fetchOf } from '../support/http';

const v1 = JSON.parse(readFileSync(new URL('../fixtures/format-v1.json', import.meta.url), 'utf8'));
const approvals = { needsApproval: ['pay'] };

describe('version 1 opens whole', () => {
  test('a snapshot restores the screen that wrote it', () => {
    const screen = comparable(v1.stored.messages);
    for (const part of screen.flatMap(({ parts }) => parts).filter(({ state }) => state === 'output-denied')) {
      // Later releases say this of a denied card.
      part.providerExecuted = true;
    }
    expect(comparable(messagesFromSnapshot(v1.stored.snapshot, approvals))).toEqual(screen);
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
