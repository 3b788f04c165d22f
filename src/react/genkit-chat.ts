import type { AbstractChat, ChatInit, ChatRequestOptions, UIMessage } from 'ai';
import type { TurnEvent } from '../client/turn-observer';
import { toChatError } from '../genkit/genkit-chat-error';
import { isKeptAnswer } from '../history/ui-messages';
import { nextTask } from '../util/waiting';
import { changeByPart } from './agent-state';
import { CatchUp } from './catch-up';
import { LiveState } from './live-state';
import { MessageQueue, type NewMessage } from './message-queue';
import { type ChatRequest, ObservedTransport } from './observed-transport';
import { type PageEvents, watchPage } from './page-events';
import { canSendAgain, hasAllAnswers, hasOpenCalls } from './screen';
import { sendAgain } from './send-again';
import { TurnControl } from './turn-control';
import { type GenkitChatOptions, type GenkitChatState, initialStateOf } from './types';

/** All of `useGenkitChat` that is not React: it drives one of the SDK's chats, of any framework. */
export class GenkitChat<
  UI_MESSAGE extends UIMessage,
  Chat extends AbstractChat<UI_MESSAGE> = AbstractChat<UI_MESSAGE>,
> {
  readonly chat: Chat;
  private readonly state: LiveState<GenkitChatState<UI_MESSAGE>>;
  private readonly requests: ObservedTransport<UI_MESSAGE>;
  private readonly turns: TurnControl<UI_MESSAGE>;
  private readonly catchUp: CatchUp<UI_MESSAGE>;
  private readonly queue = new MessageQueue<UI_MESSAGE>((queue) => this.state.update({ queue }));
  /** Set while the chat is on the page. */
  private page: PageEvents | undefined;

  /** Whoever wraps it keeps `options` up to date. */
  constructor(
    public options: GenkitChatOptions<UI_MESSAGE>,
    createChat: (init: ChatInit<UI_MESSAGE>) => Chat,
  ) {
    const transport = () => this.options.transport;
    const isAttached = () => this.page !== undefined;
    this.state = new LiveState(initialStateOf(options));
    this.requests = new ObservedTransport({
      transport,
      isAttached,
      onStart: (request) => this.onRequestStart(request),
      onEvent: (event, request) => this.onTurnEvent(event, request),
      onJoining: (fields) => this.state.update(fields),
    });
    this.chat = createChat({ ...options, transport: this.requests, ...this.callbacks() });
    this.turns = new TurnControl(this.chat, this.requests, {
      isAttached,
      hasUnseenTurn: () => this.getState().isJoining || this.getState().problem?.kind === 'connection',
      stopOnServer: () => transport().stop(this.chat.id),
      onStoppedUnseen: () => {
        this.catchUp.isDue = true;
        this.clearError();
      },
      onCallEnded: () => this.advanceSoon(),
    });
    this.catchUp = new CatchUp(this.chat, this.state, {
      transport,
      isFree: () => isAttached() && !this.turns.isBusy,
      join: () => this.turns.run(() => this.chat.resumeStream()),
      onError: (error) => this.options.onError?.(error),
    });
  }

  readonly getState = () => this.state.get();

  readonly subscribe = (listener: () => void): (() => void) => this.state.subscribe(listener);

  /** Loads the chat and keeps it up to date. The function that it gives only lets go of the connection: a turn goes on. */
  attach(): () => void {
    const page = watchPage(this.chat.id, () => void this.resumeStream());
    this.page = page;
    // StrictMode attaches twice, and the first load serves both.
    this.catchUp.isDue ||= !this.catchUp.running || this.turns.isBusy;
    void this.advance();
    return () => {
      page.stop();
      this.page = undefined;
      void this.turns.letGo();
    };
  }

  readonly sendMessage = async (message?: NewMessage<UI_MESSAGE>, options?: ChatRequestOptions): Promise<void> => {
    const { chat, turns, queue } = this;
    if (!message) {
      return turns.isBusy ? undefined : this.sendAgain(options);
    }
    if (message.messageId !== undefined) {
      return turns.runInstead(() => this.requests.sendAs('edit', () => chat.sendMessage(message, options)));
    }
    const isQueueAboutToGo = this.getState().queue.length > 0 && !this.waitsForUser;
    if (this.isOccupied || isQueueAboutToGo) {
      return queue.add(message, options);
    }
    return turns.run(() => chat.sendMessage(message, options));
  };

  readonly regenerate: Chat['regenerate'] = (options) => this.turns.runInstead(() => this.chat.regenerate(options));

  /** Catches up with the server, and joins a turn that is running there. */
  readonly resumeStream = (options?: ChatRequestOptions): Promise<void> => {
    this.requests.addTurnOptions(options);
    this.catchUp.isDue = true;
    return this.advance();
  };

  readonly stop = (): Promise<void> => this.turns.stop();

  readonly clearError = (): void => {
    this.chat.clearError();
    this.state.update({ problem: undefined });
    void this.advance();
  };

  /** After any error, does the one right thing: loads again, rejoins the turn, goes on from the failed answer, or sends the question. */
  readonly retry = async (): Promise<void> => {
    const { turns, requests } = this;
    const failed = { request: requests.last, kind: this.getState().problem?.kind };
    // Called from `onError`, it finds the SDK still in the turn that failed.
    if (turns.isBusy) {
      await nextTask();
    }
    // The click may also have focused the page, which begins a catch-up.
    await this.catchUp.running;
    const kind = this.getState().problem?.kind;
    if (!turns.isBusy && (kind === 'load' || kind === 'connection')) {
      await this.resumeStream();
    }

    const hasFoundTurn = requests.last !== failed.request && !requests.last?.events.has('gone');
    const isMended = failed.kind !== undefined && !this.getState().problem;
    if (turns.isBusy || hasFoundTurn || isMended || kind === 'load') {
      return;
    }
    return canSendAgain(this.chat.messages) ? this.sendAgain(undefined) : this.clearError();
  };

  /** Takes a message out of `queue`. */
  readonly unqueue = (id: string): void => this.queue.remove(id);

  /** Shows another version of an answer, by the `index` in its `metadata.genkit.version`. The chat goes on from there. */
  readonly switchVersion = (messageId: string, index: number): Promise<void> =>
    this.turns.runInstead(async () => {
      try {
        this.catchUp.replaceScreen(await this.options.transport.switchVersion(this.chat.id, messageId, index));
        this.page?.tellOtherTabs();
      } catch (error) {
        this.catchUp.report({ kind: 'load', error: toChatError(error) });
      }
    });

  private get isOccupied(): boolean {
    const { isLoading, problem } = this.getState();
    return !this.page || this.turns.isBusy || isLoading || problem?.kind === 'behind';
  }

  private get waitsForUser(): boolean {
    return this.getState().problem !== undefined || hasOpenCalls(this.chat.messages);
  }

  /** Does whatever has waited for the chat to be free: first catching up, then the queue. */
  private async advance(): Promise<void> {
    await this.catchUp.run();
    if (!this.isOccupied && !this.waitsForUser) {
      this.queue.sendFirst((message, options) => this.turns.run(() => this.chat.sendMessage(message, options)));
    }
  }

  /** A task later, the SDK has begun any request that it sends by itself. */
  private advanceSoon(): void {
    void nextTask().then(() => this.advance());
  }

  private sendAgain(request: ChatRequestOptions | undefined): Promise<void> {
    const { chat, catchUp } = this;
    const onRewrite = () => {
      catchUp.isDue = true;
    };
    const send = () => sendAgain(chat, { request, undeliveredRedo: catchUp.undeliveredRedo, onRewrite });
    return this.turns.run(() => this.requests.sendAs('retry', send));
  }

  private onRequestStart(request: ChatRequest): void {
    this.turns.noteRequestStarted();
    if (request.kind !== 'join') {
      this.catchUp.noteSent(request);
      this.state.update({ problem: undefined });
    }
  }

  private onTurnEvent(event: TurnEvent, request: ChatRequest): void {
    this.catchUp.noteEvent(event, request);
    if (event.type === 'connected') {
      this.state.update({ isReconnecting: false, problem: undefined });
    } else if (event.type === 'reconnecting') {
      this.state.update({ isReconnecting: true });
    } else if (event.type === 'ended') {
      this.state.update({ isReconnecting: false, isJoining: false });
    } else if (event.type === 'failed') {
      this.state.update({ problem: { kind: event.cause, error: event.error } });
    }
    // A tab that joins its own turn after a reload may not have lived to announce it.
    const isOwnNews = request.kind !== 'join' && event.type === 'ended';
    const isNews = isOwnNews || (event.type === 'stored' && !request.events.has('following'));
    if (isNews) {
      this.page?.tellOtherTabs();
    }
  }

  private callbacks(): Partial<ChatInit<UI_MESSAGE>> {
    return {
      onToolCall: (call) => (this.requests.last?.events.has('following') ? undefined : this.options.onToolCall?.(call)),
      onData: (part) => {
        this.state.update(changeByPart(this.getState(), part));
        this.options.onData?.(part);
      },
      onError: (error) => this.catchUp.report(this.getState().problem ?? { kind: 'turn', error }),
      onFinish: (event) => {
        this.turns.noteRequestFinished();
        this.catchUp.noteFinished({ isKept: isKeptAnswer(event.message) });
        this.advanceSoon();
        this.options.onFinish?.(event);
      },
      sendAutomaticallyWhen: (chat) => {
        const { sendAutomaticallyWhen = hasAllAnswers } = this.options;
        return this.page !== undefined && !this.turns.isStopping && sendAutomaticallyWhen(chat);
      },
    };
  }
}
