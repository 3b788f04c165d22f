import { setImmediate as nextTick, setTimeout as sleep } from 'node:timers/promises';
import { getToolName, isToolUIPart } from 'ai';
import { useGenkitChat } from 'genkit-chat-transport/react';
import { JSDOM } from 'jsdom';
import { createElement, StrictMode, useEffect, useLayoutEffect } from 'react';
import { afterAll, beforeAll, expect, onTestFinished, vi } from 'vitest';
import { serveAgent } from './agent';
import { comparable, MemoryStorage, textOf, transportTo, until } from './chat';
import { serveChats } from './chat-server';

/** Gives a test file only what React needs, since jsdom's own `AbortSignal` does not fit Node's `fetch`. */
export function inBrowser() {
  beforeAll(() => {
    const { window } = new JSDOM('', { pretendToBeVisual: true });
    vi.stubGlobal('window', window).stubGlobal('document', window.document).stubGlobal('navigator', window.navigator);
  });
  afterAll(async () => {
    // React's scheduler still reads `window` for the last unmount.
    await sleep(20);
    await nextTick();
    vi.unstubAllGlobals();
  });
}

const chatServer = ['the chat server', (script) => serveChats(script)];
const plain = ["Genkit's route", (script) => serveAgent(script)];
const durable = ["Genkit's route with a stream manager", (script) => serveAgent(script, { durable: true })];
const storeless = ["Genkit's route without a store", (script) => serveAgent(script, { store: null })];
export const allServers = [chatServer, plain, storeless];
export const storingServers = [chatServer, plain];
export const resumingServers = [chatServer, durable];

export const focus = () => window.dispatchEvent(new window.Event('focus'));
export const linesOn = (messages) => messages.map(textOf);

/** The SDK cannot remove metadata, so an answer that went on has `error: null` where a restored one has nothing. */
const withoutCleared = (messages) =>
  JSON.parse(
    JSON.stringify(messages, (key, value) =>
      ['error', 'stopped', 'finishReason'].includes(key) ? value || undefined : value,
    ),
  );

/** A tab's network. `before` may delay or fail a request, by its kind: `turn`, `join`, `getSnapshot`, `stop`... */
class Network {
  requests = [];
  pending = 0;
  isDown = false;
  before = undefined;

  fetch = async (url, init) => {
    const headers = new Headers(init.headers);
    const route = url.split('/').at(-1);
    const turnKind = headers.has('x-genkit-stream-id') ? 'join' : 'turn';
    const request = { kind: route === 'agent' ? turnKind : route, headers, signal: init.signal };
    this.requests.push({ ...request, body: JSON.parse(init.body) });
    this.pending++;
    try {
      if (this.isDown) {
        throw new TypeError('fetch failed');
      }
      const reply = await this.before?.(request.kind);
      return reply instanceof Response ? reply : await fetch(url, init);
    } finally {
      this.pending--;
    }
  };

  of(kind) {
    return this.requests.filter((request) => request.kind === kind);
  }
}

/** A page with the real hook under StrictMode, and a new transport on every render, as apps have. */
export class Page {
  network = new Network();
  /** What the hook gave in each render that reached the screen. */
  renders = [];
  errors = [];

  /** `config` goes to the transport, `onMount` runs in an effect, and the rest goes to the hook. */
  constructor(server, { id = crypto.randomUUID(), storage = new MemoryStorage(), ...props } = {}) {
    Object.assign(this, { server, storage, props: { id, ...props } });
  }

  App = ({ config, onMount, ...options }) => {
    const transport = transportTo(this.server, {
      needsApproval: ['pay'],
      reconnect: { initialDelayMs: 1, maxAttempts: 2 },
      fetch: this.network.fetch,
      storage: this.storage,
      ...config,
    });
    const chat = useGenkitChat({ transport, onError: (error) => this.errors.push(error), ...options });
    useLayoutEffect(() => void this.renders.push(chat));
    useEffect(() => void onMount?.(chat), []);
    return chat.messages.map((message) => createElement('p', { key: message.id }, textOf(message)));
  };

  get tree() {
    return createElement(StrictMode, null, createElement(this.App, this.props));
  }
  get id() {
    return this.props.id;
  }
  get chat() {
    return this.renders.at(-1);
  }
  get lines() {
    return [...this.element.children].map((line) => line.textContent);
  }
  get cards() {
    return this.chat.messages.flatMap(({ parts }) => parts).filter(isToolUIPart);
  }
  get queued() {
    return this.chat.queue.map(({ message }) => message.text);
  }
  /** Each status that was on the screen, without repeats. */
  get statuses() {
    const all = this.renders.map(({ isLoading, status }) => (isLoading ? 'loading' : status));
    return all.filter((status, index) => status !== all[index - 1]);
  }

  /** With `html` from the server, it hydrates. */
  async mount(html?) {
    const { createRoot, hydrateRoot } = await import('react-dom/client');
    const report = (error) => this.errors.push(error);
    const handlers = { onUncaughtError: report, onRecoverableError: report };
    this.element = Object.assign(document.createElement('div'), { innerHTML: html ?? '' });
    this.root = html ? hydrateRoot(this.element, this.tree, handlers) : createRoot(this.element, handlers);
    if (!html) {
      this.root.render(this.tree);
    }
    onTestFinished(() => this.close());
    await until(() => expect(this.chat).toBeDefined());
    return this;
  }
  unmount() {
    this.root.unmount();
  }
  /** An unmounted page goes on trying to deliver a Stop. A final answer ends that, so that it stays out of later tests. */
  close() {
    this.unmount();
    Object.assign(this.network, { isDown: false, before: () => new Response('', { status: 410 }) });
  }
  async rerender(props) {
    const { flushSync } = await import('react-dom');
    this.props = { ...this.props, ...props };
    flushSync(() => this.root.render(this.tree));
  }
  /** The same tab after a page load. */
  reload(props?) {
    this.unmount();
    return openPage(this.server, { id: this.id, storage: new MemoryStorage(this.storage), ...props });
  }
  forgetRenders() {
    this.renders = [this.chat];
  }

  send(text, options?) {
    return this.chat.sendMessage({ text }, options);
  }
  async say(...texts) {
    for (const text of texts) {
      await this.send(text);
      await this.settled();
    }
    return this;
  }
  approve(card = this.cards.at(-1)) {
    return this.chat.addToolApprovalResponse({ id: card.approval.id, approved: true });
  }
  answer(output, card = this.cards.at(-1)) {
    return this.chat.addToolOutput({ tool: getToolName(card), toolCallId: card.toolCallId, output });
  }

  shows(...lines) {
    return until(() => expect(this.lines).toEqual(lines));
  }
  has(fields) {
    return until(() => expect(this.chat).toMatchObject(fields));
  }
  /** Waits until the page has stopped rendering and asking. A request loop never gets there. */
  settled() {
    const activity = () => this.renders.length + this.network.requests.length;
    return until(async () => {
      const before = activity();
      for (let round = 0; round < 4; round++) {
        await sleep(2);
        expect(this.network.pending).toBe(0);
      }
      expect(activity()).toBe(before);
      expect(this.statuses.at(-1)).toMatch(/ready|error/);
    });
  }
  equalsStore() {
    return until(async () => {
      const config = { needsApproval: ['pay'], storage: new MemoryStorage() };
      const { messages } = await transportTo(this.server, config).loadChat(this.id);
      expect(withoutCleared(comparable(this.chat.messages))).toEqual(withoutCleared(comparable(messages)));
    });
  }
}

/** A page that has loaded its chat. */
export async function openPage(server, props?) {
  const page = await new Page(server, props).mount();
  await page.has({ isLoading: false });
  return page;
}
