import assert from 'node:assert/strict';
import { Chat } from '@ai-sdk/react';
import { DefaultChatTransport } from 'ai';
import { applyPatch, streamFlow } from 'genkit/beta/client';
import { GenkitChatTransport } from 'genkit-chat-transport/client';
import { answerWith, TOKEN, URL } from './wire.mjs';

export const ours = new GenkitChatTransport({ url: URL });
export const theSdks = new DefaultChatTransport({ api: URL });

/** Streams into the chat that `useChat` wraps. */
export const intoChat = (transport, reads, tokens) => async () => {
  answerWith(reads);
  const chat = new Chat({ id: crypto.randomUUID(), transport });
  await chat.sendMessage({ text: 'go' });
  assert.equal(chat.status, 'ready');
  assert.equal(chat.lastMessage.parts.at(-1).text?.length ?? 0, tokens * TOKEN.length);
  return chat;
};

export const throughOurs = (reads) => async () => {
  answerWith(reads);
  const messages = [{ id: 'q', role: 'user', parts: [{ type: 'text', text: 'go' }] }];
  let last;
  for await (last of await ours.sendMessages({ trigger: 'submit-message', chatId: crypto.randomUUID(), messages })) {
  }
  assert.equal(last.finishReason, 'stop');
};

export const throughStreamFlow = (reads) => async () => {
  answerWith(reads);
  const { stream, output } = streamFlow({ url: URL });
  let custom;
  for await (const { customPatch } of stream) {
    custom = customPatch ? applyPatch(custom, customPatch) : custom;
  }
  assert.equal((await output).finishReason, 'stop');
};
