// What the SDK's chat is made with, so that the state hears of all that it does.
import type { ChatInit, ChatRequestOptions, ChatTransport, UIMessage } from 'ai';
import { tellOtherTabs } from '../../client/storage';
import { OBSERVER, type Observed, type TurnEvent } from '../../client/turn-observer';
import { isQuestion } from '../../history/ui-messages';
import { idsOf, unsentIn } from '../state/outbox';
import { hasAllAnswers } from '../state/screen';
import { isBusy } from '../state/state';
import type { Context } from './context';
import { fetchWithDeadline } from './deadline';

/** The app's latest transport, with each request watched. */
export class WatchedTransport implements ChatTransport<UIMessage> {
  readonly resumeStreamIsReplay = true;
  /** Those of the message that began the turn. They go with its answers to calls, and with its retries. */
  private turnOptions: Pick<ChatRequestOptions, 'headers' | 'body'> = {};

  constructor(private readonly context: Context) {}

  addTurnOptions({ headers = this.turnOptions.headers, body = this.turnOptions.body }: ChatRequestOptions = {}): void {
    this.turnOptions = { headers, body };
  }

  sendMessages(options: Parameters<ChatTransport<UIMessage>['sendMessages']>[0]) {
    const { context } = this;
    const { messages, trigger } = options;
    const { turn, outbox } = context.state;
    const isRetry = turn.kind === 'preparing' && turn.purpose === 'retry';
    const last = messages.at(-1);
    if (!isRetry && last && isQuestion(last)) {
      this.turnOptions = {};
    }
    // After a reload, only the outbox has it.
    this.turnOptions.body ??= isRetry ? unsentIn(outbox).at(-1)?.body : undefined;
    this.addTurnOptions(options);

    context.dispatch({
      type: 'request-began',
      messages,
      isRegenerate: trigger === 'regenerate-message',
      body: this.turnOptions.body,
    });
    const redo = unsentIn(context.state.outbox, 'sending').find(({ kind }) => kind === 'redo');
    const revision = context.state.seen === undefined ? undefined : (redo?.basis ?? context.state.seen);
    return context.options.transport.sendMessages({
      ...options,
      ...this.turnOptions,
      ...this.observer({ isRetry, revision }),
    });
  }

  reconnectToStream(options: Parameters<ChatTransport<UIMessage>['reconnectToStream']>[0]) {
    const { context } = this;
    context.dispatch({ type: 'request-began', messages: undefined, isRegenerate: false, body: undefined });
    const observer = this.observer({ isRetry: false, revision: undefined });
    return context.options.transport.reconnectToStream({ ...options, ...this.turnOptions, ...observer });
  }

  private observer(request: { isRetry: boolean; revision: string | undefined }): Observed {
    const { context } = this;
    return {
      [OBSERVER]: {
        ...request,
        fetch: fetchWithDeadline(context, { isTurn: true }),
        get isLeaving() {
          const { page, turn } = context.state;
          return page === 'away' || (turn.kind === 'request' && turn.stop === 'given-up');
        },
        notify: (event) => this.onEvent(event),
      },
    };
  }

  private onEvent(event: TurnEvent): void {
    const { context } = this;
    context.dispatch({ type: 'turn-event', event });
    // A tab that joins its own turn after a reload may not have lived to announce it.
    if ((event.type === 'stored' || event.type === 'concluded') && isOwnTurn(context)) {
      tellOtherTabs(context.chat.id, context.tabId);
    }
  }
}

function isOwnTurn({ state: { turn, running, outbox } }: Context): boolean {
  if (turn.kind !== 'request' || !turn.isJoin) {
    return true;
  }
  const ids = [turn.requestId, ...(running?.ids ?? [])];
  return idsOf(outbox, 'turn').some((id) => ids.includes(id));
}

export function callbacksFor(context: Context): Partial<ChatInit<UIMessage>> {
  return {
    // Two pages would both answer the call.
    onToolCall: (call) => (isOwnTurn(context) ? context.options.onToolCall?.(call) : undefined),
    onData(part) {
      context.dispatch({ type: 'data-streamed', part });
      context.options.onData?.(part);
    },
    onError: (error) => context.dispatch({ type: 'sdk-failed', error }),
    onFinish(event) {
      context.dispatch({ type: 'request-ended', screen: context.chat.messages });
      context.options.onFinish?.(event);
    },
    async sendAutomaticallyWhen(chat) {
      const { state, options } = context;
      const { sendAutomaticallyWhen = hasAllAnswers } = options;
      if (state.page === 'away' || state.turn.kind === 'just-stopped' || isBusy(state)) {
        return false;
      }
      context.dispatch({ type: 'answers-due', isDue: true });
      const isDue = (await sendAutomaticallyWhen(chat)) && !isBusy(context.state);
      if (!isDue) {
        context.dispatch({ type: 'answers-due', isDue });
      }
      return isDue;
    },
  };
}
