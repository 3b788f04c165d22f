// The hook's side of the SDK's chat: it makes the SDK send a command, and hears of all that the SDK does.
import type { ChatInit, ChatRequestOptions, ChatTransport, UIMessage } from 'ai';
import { HOOK, type Linked, type TurnLink } from '../client/hook-link';
import { tellOtherTabs } from '../client/storage';
import { readAnswerMetadata, withMarks } from '../formats/answer-metadata';
import { isRerun } from '../formats/command';
import { findOpenCalls } from '../history/call-answers';
import { whenAborted } from '../util/waiting';
import { fetchWithDeadline } from './deadline';
import { mustLookForAnswer, queueIn, requestsNoted, withRetryStarted } from './outbox';
import { afterDataPart, afterRequestEnd, afterRequestStart, afterSdkError, afterTurnEvent } from './request';
import { activeIn, canBeSent, findNext, isQuestionEntry, withoutRefusedEntries } from './screen';
import { type Context, IDLE, isBusy, isOnChatServer, type OpenRequest, type State } from './state';

type RequestOptions = Pick<ChatRequestOptions, 'headers' | 'body'>;

/** What `storage` cannot or must not keep of an entry. */
export interface Extras {
  options: RequestOptions;
  /** The latest request that has carried it. */
  request?: Promise<void>;
}

/** The SDK's transport. It hands each request to the app's latest transport, together with its command. */
export class SdkLink implements ChatTransport<UIMessage> {
  readonly resumeStreamIsReplay = true;
  /** By the request id of their entry. */
  readonly extras = new Map<string, Extras>();
  /** Those of the message that began the turn. They go with its answers to calls, and with its retries. */
  private turnOptions: RequestOptions = {};
  /** The whole screen, while the SDK is shown only the answer that it has to continue. */
  private hiddenScreen: UIMessage[] | undefined;
  /** By request id, whether this page runs the turn's client tools. */
  private readonly claims = new Map<string, Promise<boolean>>();
  private claiming = new AbortController();

  constructor(private readonly context: Context) {}

  addTurnOptions({ headers = this.turnOptions.headers, body = this.turnOptions.body }: RequestOptions = {}): void {
    this.turnOptions = { headers, body };
  }

  /** Has the SDK make the request that is starting. Resolves once that has ended, with any that the SDK adds to it. */
  start(options?: RequestOptions): Promise<void> {
    const batch = activeIn(this.context.state.outbox, 'sending');
    const extras = batch.flatMap(({ requestId }) => this.extras.get(requestId) ?? []);
    const begun = this.beginRequest(options);
    const request = begun ? this.callSdk(begun) : Promise.resolve();
    for (const each of extras) {
      each.request = request;
    }
    return request;
  }

  private async callSdk({ join, command, answerId, requestId }: OpenRequest): Promise<void> {
    const { chat } = this.context;
    const continued = chat.messages.filter(({ id }) => id === answerId);
    try {
      if (join) {
        await chat.resumeStream();
      } else if (command && 'questions' in command) {
        // The screen ends with the question already, so this only makes the request.
        await chat.regenerate({ messageId: command.questions.at(-1)?.id });
      } else {
        // The SDK aims `sendMessage()` at any message whose approval it does not know to have been sent.
        this.hiddenScreen = chat.messages;
        chat.messages = continued;
        await chat.sendMessage();
      }
    } finally {
      // The SDK has thrown, or has found nothing to join.
      this.context.update((state, screen) =>
        state.phase.kind === 'request' &&
        state.phase.requestId === requestId &&
        state.phase.command === command &&
        state.phase.join === join
          ? afterRequestEnd(state, screen)
          : state,
      );
    }
  }

  sendMessages(options: Parameters<ChatTransport<UIMessage>['sendMessages']>[0]) {
    const { context } = this;
    if (this.hiddenScreen) {
      context.chat.messages = this.hiddenScreen;
      this.hiddenScreen = undefined;
    }
    if (context.state.phase.kind !== 'request') {
      // The SDK sends the answers to calls by itself.
      context.update(withRetryStarted);
      this.beginRequest(options);
    }
    return context.options.transport.sendMessages({ ...options, ...this.turnOptions, ...this.openLink() });
  }

  reconnectToStream(options: Parameters<ChatTransport<UIMessage>['reconnectToStream']>[0]) {
    const { phase } = this.context.state;
    return phase.kind === 'request' && phase.link === 'unopened'
      ? this.context.options.transport.reconnectToStream({ ...options, ...this.turnOptions, ...this.openLink() })
      : Promise.resolve(null);
  }

  callbacks(): Partial<ChatInit<UIMessage>> {
    const { context } = this;
    return {
      onToolCall: async (call) => {
        if (context.options.onToolCall && (await this.runsClientTools())) {
          await context.options.onToolCall(call);
        }
      },
      onData(part) {
        context.update((state) => afterDataPart(state, part));
        context.options.onData?.(part);
      },
      onError: (error) => context.update((state) => afterSdkError(state, error)),
      onFinish(event) {
        context.update(afterRequestEnd);
        context.options.onFinish?.(event);
      },
      sendAutomaticallyWhen: (chat) => this.sendsAnswers(chat),
    };
  }

  releaseClaims(): void {
    this.claiming.abort();
    this.claiming = new AbortController();
    this.claims.clear();
  }

  private beginRequest(options?: RequestOptions): OpenRequest | undefined {
    const { context } = this;
    const last = activeIn(context.state.outbox, 'sending').at(-1);
    const given = last && this.extras.get(last.requestId)?.options;
    // After a reload, only the outbox has the body.
    const body = last && isQuestionEntry(last) ? last.body : (this.turnOptions.body ?? last?.body);
    this.turnOptions = given ?? { ...this.turnOptions, body };
    this.addTurnOptions(options);
    context.update((state, screen) => afterRequestStart(state, screen, this.turnOptions.body));
    return context.state.phase.kind === 'request' ? context.state.phase : undefined;
  }

  private openLink(): Linked {
    const { context } = this;
    const { state } = context;
    const { command, join, wasSent = false } = state.phase.kind === 'request' ? state.phase : {};
    context.update((now) =>
      now.phase.kind === 'request' ? { ...now, phase: { ...now.phase, link: 'opening' } } : now,
    );
    const shown = withoutRefusedEntries(state, context.chat.messages);
    const link: TurnLink = {
      ...{ command, join, wasSent },
      // If the look for an approval has failed too, the model must not be told that the call was skipped.
      messages: command?.kind === 'ask' && mustLookForAnswer(state) ? shown.map(asMayHaveRun) : shown,
      isChatServer: isOnChatServer(state),
      fetch: fetchWithDeadline(context, { isTurn: true }),
      get isLeaving() {
        const { page, phase } = context.state;
        return page === 'away' || (phase.kind === 'request' && phase.stop === 'given-up');
      },
      get isTypedPast() {
        const queue = queueIn(context.state.outbox);
        return command?.kind === 'answer' && queue.some(({ passes }) => passes?.includes(command.requestId));
      },
      notify(event) {
        context.update((now, screen) => afterTurnEvent(now, screen, event));
        // A tab that joins its own turn after a reload may not have lived to announce it.
        if ((event.type === 'stored' || event.type === 'concluded') && isOwnTurn(context.state)) {
          tellOtherTabs(context.chat.id, context.tabId);
        }
      },
    };
    return { [HOOK]: link };
  }

  private async sendsAnswers(chat: { messages: UIMessage[] }): Promise<boolean> {
    const { context } = this;
    const { state, options } = context;
    if (state.page === 'away' || state.phase.kind === 'just-stopped' || isBusy(state)) {
      return false;
    }
    context.update((now) => ({ ...now, phase: { kind: 'answers-due', isStopped: false } }));
    // The SDK's own predicates also hold for results that the agent already has, as in an answer stopped just after them.
    const next = findNext(state, chat.messages);
    const isDue = await (options.sendAutomaticallyWhen?.(chat) ?? (next?.kind === 'answer' && canBeSent(next)));
    if (!isDue && !isBusy(context.state)) {
      context.update((now) => ({ ...now, phase: IDLE }));
    }
    return isDue && !isBusy(context.state);
  }

  /** Tabs that share or copy `storage` all take a turn for their own, so the first to ask keeps a lock on it. */
  private async runsClientTools(): Promise<boolean> {
    const { state, chat } = this.context;
    const locks = typeof navigator === 'undefined' ? undefined : navigator.locks;
    if (state.phase.kind !== 'request' || !isOwnTurn(state) || !locks) {
      return isOwnTurn(state);
    }
    const { requestId } = state.phase;
    const { signal } = this.claiming;
    const claim = () =>
      new Promise<boolean>((resolve) => {
        const hold = (lock: Lock | null) => {
          resolve(lock !== null);
          return lock && whenAborted(signal);
        };
        // A sandboxed frame may not ask.
        locks.request(`genkit-chat:${chat.id}:${requestId}`, { ifAvailable: true }, hold).catch(() => resolve(true));
      });
    const claimed = this.claims.get(requestId) ?? claim();
    this.claims.set(requestId, claimed);
    return claimed;
  }
}

function isOwnTurn({ phase, outbox }: State): boolean {
  return phase.kind !== 'request' || !phase.join?.isFollowed || requestsNoted(outbox, 'sent').includes(phase.requestId);
}

function asMayHaveRun(message: UIMessage): UIMessage {
  const reruns = readAnswerMetadata(message).open ? findOpenCalls(message).filter(({ answer }) => isRerun(answer)) : [];
  return reruns.length > 0 ? withMarks(message, { restarting: reruns.map(({ part }) => part.toolCallId) }) : message;
}
