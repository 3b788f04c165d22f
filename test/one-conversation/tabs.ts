import { GenkitChat, GenkitChatTransport } from 'genkit-chat-transport/client';
import { viaJson } from '../support/agent';
import { MemoryStorage, TestChat } from '../support/chat';

/** What both kinds of tab share: a page of their own, whose requests go to the instance `home`. */
class Tab {
  storage = new MemoryStorage();
  home = 0;
  /** Settles when every request so far has its response's headers. */
  responded = undefined;

  constructor(cluster, chatId, name) {
    Object.assign(this, { cluster, chatId, name });
  }

  /** A page that has been left sends nothing more, and leaves `storage` as it was. */
  newPage() {
    if (this.page) {
      this.page.isLeft = true;
    }
    this.storage = new MemoryStorage(this.storage);
    const page = { isLeft: false };
    const fetch = (url, init) => {
      if (page.isLeft) {
        return Promise.reject(new TypeError('the page is gone'));
      }
      const { latency, instances } = this.cluster;
      const target = instances[this.home].origin + url.replace(`/${this.name}`, '');
      const response = Promise.resolve(latency.network())
        .then(() => globalThis.fetch(target, init))
        .finally(init.headers['x-genkit-stream-id'] ? latency.join : latency.network);
      this.responded = Promise.allSettled([this.responded, response]).then(() => undefined);
      return response;
    };
    this.page = page;
    this.transport = new GenkitChatTransport({
      url: `/${this.name}/agent`,
      fetch,
      headers: { user: 'ann' },
      storage: this.storage,
      needsApproval: ['pay'],
      reconnect: { initialDelayMs: 2, maxAttempts: 12 },
    });
  }

  get isBusy() {
    return ['submitted', 'streaming'].includes((this.hook?.getState() ?? this.chat).status);
  }
}

/** `useChat` with the transport. */
export class PlainTab extends Tab {
  async load() {
    const left = this.chat;
    this.newPage();
    await left?.stop();
    const { messages } = await this.transport.loadChat(this.chatId, { limit: this.cluster.pageSize });
    this.chat = new TestChat({ id: this.chatId, messages: viaJson(messages), transport: this.transport });
    this.joining = this.chat.resumeStream();
  }

  sendMessage = (message) => this.chat.sendMessage(message);
  regenerate = (options) => this.chat.regenerate(options);
  stop = () => this.transport.stop(this.chatId);
  close = () => this.newPage();

  /** The SDK may aim `sendMessage()` at an earlier approval, and an empty message gets past that. */
  async retry() {
    const { chat } = this;
    const hasEarlierApproval = chat.messages.slice(0, -1).some(({ parts }) => parts.some(({ approval }) => approval));
    await chat.sendMessage(hasEarlierApproval ? { text: '' } : undefined);
    chat.messages = chat.messages.filter(({ parts }) => parts[0]?.text !== '');
  }

  async switchVersion(messageId, index) {
    this.chat.messages = (
      await this.transport.switchVersion(this.chatId, messageId, index, { limit: this.cluster.pageSize })
    ).messages;
  }
}

/** The class behind `useGenkitChat`. */
export class HookTab extends Tab {
  async load() {
    this.newPage();
    this.close?.();
    const hook = new GenkitChat(
      { id: this.chatId, transport: this.transport, pageSize: this.cluster.pageSize },
      (init) => new TestChat(init),
    );
    const { chat, sendMessage, regenerate, stop, retry, switchVersion } = hook;
    Object.assign(this, { hook, chat, sendMessage, regenerate, stop, retry, switchVersion, close: hook.attach() });
    await new Promise((resolve) => hook.subscribe(() => hook.getState().isLoading || resolve()));
  }
}
