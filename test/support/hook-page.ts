import { GenkitChat } from 'genkit-chat-transport/client';
import { expect, onTestFinished } from 'vitest';
import { BadNetwork } from './bad-network';
import { MemoryStorage, TestChat, textOf, transportTo, until } from './chat';

/** A page with the class behind the hook, a network and a `storage` of its own. The other options go to the class. */
export class HookPage {
  errors = [];

  constructor(server, { id = crypto.randomUUID(), storage = new MemoryStorage(), config, ...options } = {}) {
    Object.assign(this, { server, id, storage, config, options, network: new BadNetwork() });
    this.enter();
    onTestFinished(() => this.close());
  }

  /** Opens the chat, as coming back from another one does. */
  enter() {
    const { id, storage, network } = this;
    const reconnect = { initialDelayMs: 2, maxAttempts: 2 };
    this.transport = transportTo(this.server, {
      needsApproval: ['pay'],
      reconnect,
      storage,
      fetch: network.fetch,
      ...this.config,
    });
    const options = { id, transport: this.transport, onError: (error) => this.errors.push(error), ...this.options };
    this.hook = new GenkitChat(options, (init) => new TestChat(init));
    this.leave = this.hook.attach();
  }

  /** A browser runs no clean-up, so only what `storage` holds at this moment is left. `rendered` is a chat that the server put in the page. */
  reload(rendered?) {
    const storage = Object.assign(new MemoryStorage(), this.storage.quota && { quota: this.storage.quota });
    for (const [key, value] of this.storage) {
      storage.set(key, value);
    }
    this.close();
    Object.assign(this, { storage, network: new BadNetwork(), options: { ...this.options, ...rendered } });
    this.enter();
    return this.has({ isLoading: false });
  }

  /** A page that is gone gets a final answer, so that it does not go on trying to deliver a Stop. */
  close() {
    this.network.mode = 'offline';
    this.hook.options = {
      ...this.hook.options,
      onError: undefined,
      transport: transportTo(this.server, {
        storage: new MemoryStorage(),
        fetch: async () => new Response('', { status: 410 }),
      }),
    };
    this.leave();
  }

  get state() {
    return this.hook.getState();
  }
  get messages() {
    return this.hook.chat.messages;
  }
  get lines() {
    return this.messages.map(textOf);
  }
  get cards() {
    return this.hook.chat.cards;
  }

  send(text, options?) {
    return this.hook.sendMessage({ text }, options);
  }
  async say(...texts) {
    for (const text of texts) {
      await this.send(text);
      await this.hook.resumeStream();
    }
    return this;
  }
  approve(card = this.cards.at(-1)) {
    return this.hook.chat.addToolApprovalResponse({ id: card.approval.id, approved: true });
  }

  has(fields) {
    return until(() => expect(this.state).toMatchObject(fields));
  }
  shows(...lines) {
    return until(() => expect(this.lines).toEqual(lines));
  }
  endsWith(...lines) {
    return until(() => expect([this.lines, this.state.status, this.state.isLoading]).toEqual([lines, 'ready', false]));
  }
  fails(pattern = /./) {
    return until(() => expect(this.state.error?.message).toMatch(pattern));
  }
}

export async function openHook(server, options?) {
  const page = new HookPage(server, options);
  await page.has({ isLoading: false });
  return page;
}
