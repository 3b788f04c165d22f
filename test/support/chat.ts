import { setImmediate as nextTick } from 'node:timers/promises';
import * as sdk from 'ai';
import { GenkitChatTransport } from 'genkit-chat-transport/client';
import { expect, vi } from 'vitest';
import { viaJson } from './agent';

class State {
  status = 'ready';
  error = undefined;
  /** Every version of an answer that was on the screen. */
  renders = [];

  constructor(messages) {
    this.messages = messages;
  }
  snapshot = (value) => structuredClone(value);
  popMessage = () => (this.messages = this.messages.slice(0, -1));
  pushMessage = (message) => this.replaceMessage(this.messages.length, message);
  replaceMessage = (index, message) => {
    this.messages = this.messages.toSpliced(index, 1, this.snapshot(message));
    this.renders.push(this.messages[index]);
  };
}

/** The SDK's own state machine, as `useChat` drives it, with the stock auto-resend predicates on. */
export class TestChat extends sdk.AbstractChat {
  constructor({ messages = [], id = crypto.randomUUID(), autoSend = true, ...init }) {
    const received = [];
    const finishes = [];
    super({
      id,
      state: new State(messages),
      onData: (part) => received.push(part),
      onFinish: (event) => finishes.push(event),
      sendAutomaticallyWhen: (options) =>
        autoSend &&
        (sdk.lastAssistantMessageIsCompleteWithToolCalls(options) ||
          sdk.lastAssistantMessageIsCompleteWithApprovalResponses(options)),
      ...init,
    });
    Object.assign(this, { received, finishes });
  }

  get cards() {
    return this.messages.flatMap(({ parts }) => parts).filter(sdk.isToolUIPart);
  }
  get answer() {
    return textOf(this.messages.findLast(({ role }) => role === 'assistant'));
  }
  get lines() {
    return this.messages.map((message) => `${message.role}: ${textOf(message)}`);
  }
  dataOf(type) {
    return this.received.filter((part) => part.type === type).map((part) => part.data);
  }

  async say(...texts) {
    for (const text of texts) {
      await this.sendMessage({ text });
    }
    return this;
  }
  /** Sends, and presses Stop once `shown` is the answer so far. */
  async sayAndStop(text, shown) {
    const turn = this.say(text);
    await this.shows(shown);
    await this.stop();
    await turn;
  }
  shows(text) {
    return until(() => expect(textOf(this.lastMessage)).toBe(text));
  }
  async respond(card, result) {
    await this.addToolOutput({ tool: sdk.getToolName(card), toolCallId: card.toolCallId, ...result });
    await this.settled();
  }
  async decide(card, decision) {
    await this.addToolApprovalResponse({ id: card.approval.id, ...decision });
    await this.settled();
  }
  /** Waits for a request that the SDK may have begun by itself. */
  async settled() {
    await nextTick();
    await until(() => expect(['ready', 'error']).toContain(this.status));
  }
}

export const until = (check) => vi.waitFor(check, { interval: 2, timeout: 8000 });
export const textOf = (message) => message?.parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
export const typesOf = (items) => items.map(({ type }) => type);
export const transportTo = ({ url }, config?) => new GenkitChatTransport({ url, ...config });
export const chatWith = (server, config?, init?) => new TestChat({ transport: transportTo(server, config), ...init });

/** The chat after a page load: a new transport, and messages that came through JSON. */
export async function reload(server, { id }, config?, init?) {
  const { messages } = await transportTo(server, config).loadChat(id);
  return chatWith(server, config, { id, messages: viaJson(messages), ...init });
}

export const userSays = (text, id = crypto.randomUUID()) => ({ id, role: 'user', parts: [{ type: 'text', text }] });

export const send = (transport, options?) =>
  transport.sendMessages({
    trigger: 'submit-message',
    chatId: crypto.randomUUID(),
    messages: [userSays('hi')],
    ...options,
  });

/** All the chunks of a stream, each checked against the SDK's schema. */
export async function chunksOf(stream) {
  const chunks = [];
  for await (const chunk of await stream) {
    expect(await sdk.uiMessageChunkSchema().validate(viaJson(chunk))).toMatchObject({ success: true });
    chunks.push(chunk);
  }
  return chunks;
}

/** A message in one line for each part, steps left out. */
export const outline = (message) =>
  message.parts.flatMap((part) => {
    if (part.type === 'step-start') {
      return [];
    }
    if (!sdk.isToolUIPart(part)) {
      return `${part.type} ${part.text ?? part.title ?? part.mediaType ?? JSON.stringify(part.data)}`;
    }
    const outcome = part.state === 'output-available' ? JSON.stringify(part.output) : part.state;
    return `${sdk.getToolName(part)} ${JSON.stringify(part.input)} → ${outcome}`;
  });

/** Messages without what only a live turn leaves behind. */
export const comparable = (messages) =>
  viaJson(messages).map((message) => ({
    ...message,
    // A restore cannot tell which answer delivered an artifact.
    metadata: message.metadata?.genkit
      ? { ...message.metadata, genkit: { ...message.metadata.genkit, artifacts: undefined } }
      : message.metadata,
    parts: message.parts.map(({ rawInput, resultProviderMetadata, callProviderMetadata, id, ...part }) => part),
  }));

export async function expectRestoreToEqualScreen(server, chat, config?) {
  const { messages } = await transportTo(server, config).loadChat(chat.id);
  await sdk.validateUIMessages({ messages: viaJson(messages) });
  expect(comparable(messages)).toEqual(comparable(chat.messages));
}

export class MemoryStorage extends Map {
  getItem = (key) => this.get(key) ?? null;
  /** Like a browser's, it throws if `quota` is set and the value is longer. */
  setItem = (key, value) => {
    if (value.length > this.quota) {
      throw new Error('The quota has been exceeded.');
    }
    return this.set(key, value);
  };
  removeItem = (key) => this.delete(key);
}

/** A screen of plain `useChat` as a load shows it. No chunk can reach the cards that a later message has closed. */
export const withTypedPastClosed = (messages) =>
  messages.map((message, index) => {
    const close = ({ approval: { id, approved, reason }, ...card }) =>
      approved
        ? { ...card, state: 'approval-requested', approval: { id } }
        : { ...card, state: 'output-denied', providerExecuted: true, approval: { id, approved, reason } };
    const isClosed = (part) => part.state === 'approval-responded' && index < messages.length - 1;
    return { ...message, parts: message.parts.map((part) => (isClosed(part) ? close(part) : part)) };
  });
