import type { AbstractChat, ChatInit, UIMessage } from 'ai';
import { ChatStorage } from '../client/storage';
import { CONFIG } from '../client/turn-observer';
import { withAllFileUrls } from '../formats/files';
import { randomId } from '../util/random-id';
import { ignore } from '../util/waiting';
import { activities } from './effects/activities';
import type { Context } from './effects/context';
import { Queue } from './effects/queue';
import { callbacksFor, WatchedTransport } from './effects/sdk-chat';
import { sendAgain } from './effects/sending';
import { saveOutbox } from './effects/stored-outbox';
import type { GenkitChatOptions } from './options';
import { type GenkitChatState, publicStateOf } from './public-state';
import { type Activity, activitiesOf, type Call, dueCallOf } from './state/due';
import { type Action, reduce } from './state/reducer';
import { canSendAgain, withDraft } from './state/screen';
import { initialStateOf, type Purpose, type State } from './state/state';

const REPEATABLE: Activity[] = ['load', 'wait', 'deliver-stops'];

/** Holds the state, and after each action makes the world follow it: the screen, `storage`, the app and the network. */
export class Runtime implements Context {
  readonly chat: AbstractChat<UIMessage>;
  readonly transport = new WatchedTransport(this);
  readonly queue = new Queue(this);
  state: State;
  publicState: GenkitChatState;
  private readonly listeners = new Set<() => void>();
  private readonly waiters = new Set<() => void>();
  private readonly running = new Map<Activity, AbortController>();
  private isReviewDue = false;
  private callCount = 0;
  private madeTabId: string | undefined;

  constructor(
    private readonly owner: { options: GenkitChatOptions },
    createChat: (init: ChatInit<UIMessage>) => AbstractChat<UIMessage>,
  ) {
    const options = withAllFileUrls(owner.options, this.config.url);
    this.state = initialStateOf(options);
    this.publicState = publicStateOf(this.state, undefined);
    const messages = options.messages && withDraft(options.messages, options.draft);
    // The queue of `ai` 7 would hold back a message that is typed past a call. The outbox takes its place.
    const withoutSdkQueue = { ...options, experimental_queue: false };
    this.chat = createChat({ ...withoutSdkQueue, messages, transport: this.transport, ...callbacksFor(this) });
  }

  get options(): GenkitChatOptions {
    return this.owner.options;
  }

  /** Made on first use, since Next.js cannot prerender a component that draws a random number. */
  get tabId(): string {
    this.madeTabId ??= randomId();
    return this.madeTabId;
  }

  get config() {
    return this.options.transport[CONFIG];
  }

  get storage(): ChatStorage {
    return new ChatStorage(this.config, this.chat.id);
  }

  readonly dispatch = (action: Action): void => {
    const before = this.state;
    const after = reduce(before, action, Date.now());
    if (after === before) {
      return;
    }
    this.state = after;
    if (after.outbox !== before.outbox) {
      saveOutbox(this.storage, before.outbox, after.outbox, after.seen);
    }
    if (after.drawn && after.drawn !== before.drawn) {
      this.draw(after.drawn);
    }
    this.publish();
    this.reviewSoon();
    if (after.report && after.report !== before.report) {
      this.options.onError?.(after.report.error);
    }
  };

  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** Resolves once the condition holds, with all that the state asks for begun. */
  until(condition: (state: State) => boolean): Promise<void> {
    return new Promise((resolve) => {
      const check = () => condition(this.state) && this.waiters.delete(check) && resolve();
      this.waiters.add(check);
      this.reviewSoon();
    });
  }

  /** Makes a call to the SDK. The chat is busy from this moment until its request has ended. */
  async call(purpose: Purpose, make: () => Promise<void>): Promise<void> {
    const call = ++this.callCount;
    this.dispatch({ type: 'call-began', call, purpose, screen: this.chat.messages });
    try {
      await make();
    } finally {
      this.dispatch({ type: 'call-ended', call, screen: this.chat.messages });
    }
  }

  /** Actions that come together, as StrictMode's detach and attach do, then start and stop nothing in between. */
  reviewSoon(): void {
    if (!this.isReviewDue) {
      this.isReviewDue = true;
      queueMicrotask(() => this.review());
    }
  }

  private review(): void {
    this.isReviewDue = false;
    this.dispatch({ type: 'rested' });
    const call = dueCallOf(this.state, this.chat.messages);
    if (call) {
      this.make(call).catch(ignore);
    }
    this.runActivities(activitiesOf(this.state, { isLive: Boolean(this.options.live) }));
    this.queue.settle();
    for (const check of this.waiters) {
      check();
    }
  }

  private async make(call: Call): Promise<void> {
    const { chat } = this;
    const moveOn = () => this.dispatch({ type: 'moved-on', screen: chat.messages });
    switch (call.kind) {
      case 'join':
        return this.call('join', () => chat.resumeStream());
      case 'send-again':
        return canSendAgain(chat.messages) ? this.call('retry', () => sendAgain(this, undefined)) : moveOn();
      case 'move-on':
        return moveOn();
      case 'send-past':
        moveOn();
        return this.call('send', () => this.queue.send(call.entry));
      case 'send-queued':
        return this.call('send', () => this.queue.send(call.entry));
    }
  }

  private runActivities(wanted: Activity[]): void {
    for (const [name, controller] of this.running) {
      if (!wanted.includes(name)) {
        this.running.delete(name);
        controller.abort();
      }
    }
    for (const name of wanted.filter((each) => !this.running.has(each))) {
      const controller = new AbortController();
      this.running.set(name, controller);
      void activities[name](this, controller.signal).then(() => this.onDone(name, controller));
    }
  }

  /** The state may have come to ask for it again just as it ended. The others are done once, until they are aborted. */
  private onDone(name: Activity, controller: AbortController): void {
    if (REPEATABLE.includes(name) && this.running.get(name) === controller) {
      this.running.delete(name);
      this.reviewSoon();
    }
  }

  private draw(messages: UIMessage[]): void {
    const shown = this.chat.messages;
    if (messages.length !== shown.length || messages.some((message, index) => message !== shown[index])) {
      this.chat.messages = messages;
    }
  }

  private publish(): void {
    const before = this.publicState;
    this.publicState = publicStateOf(this.state, before);
    for (const listener of this.publicState === before ? [] : this.listeners) {
      listener();
    }
  }
}
