import {
  type AbstractChat,
  type ChatInit,
  type ChatRequestOptions,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  type UIMessage,
} from 'ai';
import type { TurnEvent } from '../client/turn-observer';
import { toChatError } from '../genkit/genkit-chat-error';
import type { Artifact } from '../genkit/protocol';
import type { CustomStateOf } from '../history/genkit-ui-message';
import { isKeptAnswer } from '../history/ui-messages';
import { nextTask, within } from '../util/waiting';
import { CatchUp } from './catch-up';
import { MessageQueue, type NewMessage } from './message-queue';
import { type ChatRequest, ObservedTransport } from './observed-transport';
import { type PageEvents, watchPage } from './page-events';
import { canSendAgain, hasOpenCalls, mayMisaim, withArtifact } from './screen';
import type { GenkitChatOptions, GenkitChatState } from './types';

/** Longer than a tool has to finish after Stop. */
const STOP_PATIENCE_MS = 8000;

/** All of `useGenkitChat` that is not React: it drives one of the SDK's chats, of any framework. */
export class GenkitChat<
  UI_MESSAGE extends UIMessage,
  Chat extends AbstractChat<UI_MESSAGE> = AbstractChat<UI_MESSAGE>,
> {
  readonly chat: Chat;
  private state: GenkitChatState<UI_MESSAGE>;
  private readonly listeners = new Set<() => void>();
  private readonly requests: ObservedTransport<UI_MESSAGE>;
  private readonly catchUp: CatchUp<UI_MESSAGE>;
  private readonly queue = new MessageQueue<UI_MESSAGE>((queue) => this.update({ queue }));
  /** Set while the chat is on the page. */
  private page: PageEvents | undefined;
  /** Calls to the SDK that have not returned. Its status alone misses the moments before a request. */
  private callsUnderWay = 0;

  /** Whoever wraps it keeps `options` up to date. */
  constructor(
    public options: GenkitChatOptions<UI_MESSAGE>,
    createChat: (init: ChatInit<UI_MESSAGE>) => Chat,
  ) {
    const { messages, custom, artifacts = [] } = options;
    this.state = { isLoading: !messages, isReconnecting: false, custom, artifacts, queue: [], problem: undefined };
    this.requests = new ObservedTransport({
      transport: () => this.options.transport,
      isAttached: () => this.page !== undefined,
      onStart: (request) => this.onRequestStart(request),
      onEvent: (event, request) => this.onTurnEvent(event, request),
    });
    this.chat = createChat({ ...options, transport: this.requests, ...this.callbacks() });
    this.catchUp = new CatchUp(this.chat, {
      transport: () => this.options.transport,
      getState: this.getState,
      update: (fields) => this.update(fields),
      isFree: () => this.page !== undefined && !this.isBusy,
      join: () => this.track(this.chat.resumeStream()),
    });
  }

  readonly getState = () => this.state;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  };

  /** Loads the chat and keeps it up to date. The function that it gives only lets go of the connection: a turn goes on. */
  attach(): () => void {
    const page = watchPage(this.chat.id, () => void this.resumeStream());
    this.page = page;
    void this.resumeStream();
    return () => {
      page.stop();
      this.page = undefined;
      if (this.isBusy) {
        void this.chat.stop();
      }
    };
  }

  readonly sendMessage = async (message?: NewMessage<UI_MESSAGE>, options?: ChatRequestOptions): Promise<void> => {
    if (!message) {
      return this.isBusy ? undefined : this.sendAgain(options);
    }
    if (message.messageId !== undefined) {
      await this.stop();
      this.requests.purpose = 'edit';
    } else if (this.isBusy || this.state.isLoading || !this.page) {
      return this.queue.add(message, options);
    }
    return this.track(this.chat.sendMessage(message, options));
  };

  readonly regenerate: Chat['regenerate'] = async (options) => {
    await this.stop();
    return this.track(this.chat.regenerate(options));
  };

  /** Catches up with the server, and joins a turn that is running there. */
  readonly resumeStream = (): Promise<void> => {
    this.catchUp.isDue = true;
    return this.advance();
  };

  readonly stop = async (): Promise<void> => {
    if (!this.isBusy) {
      return;
    }
    const stopping = this.options.transport.stop(this.chat.id).then(
      () => true,
      () => false,
    );
    if (!(await within(STOP_PATIENCE_MS, stopping))) {
      // The server cannot be reached, but the screen still has to stop.
      this.catchUp.isDue = true;
      await this.chat.stop();
    }
    // The stream has ended, and the SDK is still working through its last chunks.
    while (this.isStreaming && this.requests.last?.events.has('ended')) {
      await nextTask();
    }
  };

  readonly clearError = (): void => {
    this.chat.clearError();
    this.update({ problem: undefined });
    void this.advance();
  };

  /** After any error, does the one right thing: loads again, rejoins the turn, goes on from the failed answer, or sends the question. */
  readonly retry = async (): Promise<void> => {
    await this.catchUp.running;
    if (this.isBusy) {
      return;
    }
    const kind = this.state.problem?.kind;
    if (kind === 'load' || kind === 'connection') {
      await this.resumeStream();
      const hasRejoined = this.requests.last?.kind === 'join' && this.requests.last.events.has('connected');
      if (kind === 'load' || hasRejoined || this.getState().problem?.kind === 'load' || this.isBusy) {
        return;
      }
    }
    return canSendAgain(this.chat.messages) ? this.sendAgain(undefined) : this.clearError();
  };

  /** Takes a message out of `queue`. */
  readonly unqueue = (id: string): void => this.queue.remove(id);

  /** Shows another version of an answer, by the `index` in its `metadata.genkit.version`. The chat goes on from there. */
  readonly switchVersion = async (messageId: string, index: number): Promise<void> => {
    await this.stop();
    const switching = this.options.transport.switchVersion(this.chat.id, messageId, index).then(
      (loaded) => {
        this.catchUp.replaceScreen(loaded);
        this.page?.tellOtherTabs();
      },
      (error: unknown) => this.update({ problem: { kind: 'load', error: toChatError(error) } }),
    );
    await this.track(switching);
  };

  private get isStreaming(): boolean {
    return this.chat.status === 'submitted' || this.chat.status === 'streaming';
  }

  private get isBusy(): boolean {
    return this.callsUnderWay > 0 || this.isStreaming;
  }

  /** Does whatever has waited for the chat to be free: first catching up, then the queue. */
  private async advance(): Promise<void> {
    await this.catchUp.run();
    const { isLoading, problem } = this.state;
    if (!this.page || this.isBusy || isLoading || problem || hasOpenCalls(this.chat.messages)) {
      return;
    }
    this.queue.sendFirst((message, options) => this.track(this.chat.sendMessage(message, options)));
  }

  private async track(call: Promise<void>): Promise<void> {
    this.callsUnderWay++;
    try {
      await call;
    } finally {
      this.callsUnderWay--;
      void nextTask().then(() => this.advance());
    }
  }

  private sendAgain(options: ChatRequestOptions | undefined): Promise<void> {
    const { chat, requests } = this;
    const last = chat.lastMessage;
    const isRedoLost = last?.role === 'user' && this.catchUp.undeliveredRedo === last.id;
    const isDropped = last?.role === 'assistant' && !isKeptAnswer(last);
    requests.purpose = 'retry';
    if (isRedoLost || isDropped) {
      return this.track(chat.regenerate(options));
    }
    if (!mayMisaim(chat.messages)) {
      return this.track(chat.sendMessage(undefined, options));
    }

    // An empty message resumes too. It leaves the screen as soon as the transport has it.
    const empty = { id: chat.generateId(), role: 'user', parts: [] };
    // It fits every message type, which TypeScript cannot see through the type parameter.
    const sending = chat.sendMessage(empty as unknown as NewMessage<UI_MESSAGE>, options);
    chat.messages = chat.messages.filter(({ id }) => id !== empty.id);
    this.catchUp.isDue = true;
    return this.track(sending);
  }

  private onRequestStart(request: ChatRequest): void {
    if (request.kind === 'join') {
      return;
    }
    this.catchUp.noteSent(request);
    this.update({ problem: undefined });
  }

  private onTurnEvent(event: TurnEvent, request: ChatRequest): void {
    this.catchUp.noteEvent(event, request);
    if (event.type === 'connected') {
      this.update({ isReconnecting: false, problem: undefined });
    } else if (event.type === 'reconnecting' || event.type === 'ended') {
      this.update({ isReconnecting: event.type === 'reconnecting' });
    } else if (event.type === 'failed') {
      this.update({ problem: { kind: event.cause, error: event.error } });
    }
    const isNews = request.kind !== 'join' && (event.type === 'stored' || event.type === 'ended');
    if (isNews) {
      this.page?.tellOtherTabs();
    }
  }

  private callbacks(): Partial<ChatInit<UI_MESSAGE>> {
    return {
      onToolCall: (call) => (this.requests.last?.events.has('following') ? undefined : this.options.onToolCall?.(call)),
      onData: (part) => {
        // The transport gives these two parts that data.
        if (part.type === 'data-custom') {
          this.update({ custom: part.data as CustomStateOf<UI_MESSAGE> });
        }
        if (part.type === 'data-artifact') {
          this.update({ artifacts: withArtifact(this.state.artifacts, part.data as Artifact) });
        }
        this.options.onData?.(part);
      },
      onError: (error) => {
        const problem = this.state.problem ?? { kind: 'turn', error };
        this.update({ problem });
        if (problem.kind !== 'behind') {
          this.options.onError?.(problem.error);
        }
      },
      onFinish: (event) => {
        // By then the SDK has begun any request that it sends by itself.
        void nextTask().then(() => this.advance());
        this.options.onFinish?.(event);
      },
      sendAutomaticallyWhen: (chat) => {
        const { sendAutomaticallyWhen = hasAllAnswers } = this.options;
        return this.page !== undefined && sendAutomaticallyWhen(chat);
      },
    };
  }

  private update(fields: Partial<GenkitChatState<UI_MESSAGE>>): void {
    this.state = { ...this.state, ...fields };
    for (const listener of this.listeners) {
      listener();
    }
  }
}

function hasAllAnswers(chat: { messages: UIMessage[] }): boolean {
  return lastAssistantMessageIsCompleteWithToolCalls(chat) || lastAssistantMessageIsCompleteWithApprovalResponses(chat);
}
