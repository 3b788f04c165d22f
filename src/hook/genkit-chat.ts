import type { AbstractChat, ChatInit, ChatRequestOptions, UIMessage } from 'ai';
import { tellOtherTabs } from '../client/storage';
import { isQuestion } from '../history/ui-messages';
import { nextTask } from '../util/waiting';
import { loadOlder, switchVersion } from './effects/loading';
import { visibility, watchPage } from './effects/page-events';
import { sendAgain, toUIMessage } from './effects/sending';
import { openOutbox } from './effects/stored-outbox';
import type { GenkitChatOptions, NewMessage } from './options';
import type { GenkitChatState } from './public-state';
import { Runtime } from './runtime';
import { placeOfMessage } from './state/due';
import { idsOf } from './state/outbox';
import { isBusy, type State } from './state/state';
import { failedQuestionIn } from './state/taking-back';

/**
 * All that `useGenkitChat` does, for the SDK's chat of any framework. Read the messages from `chat`, and the rest from
 * `getState()`. Answer calls on `chat`, and do everything else through the methods here.
 *
 * @example
 * import { Chat } from '@ai-sdk/vue';
 * const genkitChat = new GenkitChat({ id, transport }, (init) => new Chat(init));
 * onMounted(() => onUnmounted(genkitChat.attach()));
 */
export class GenkitChat<
  UI_MESSAGE extends UIMessage = UIMessage,
  Chat extends AbstractChat<UI_MESSAGE> = AbstractChat<UI_MESSAGE>,
> {
  /** The SDK's chat, which holds the messages. */
  readonly chat: Chat;
  private readonly runtime: Runtime;
  private loadingOlder: Promise<void> | undefined;
  /** The stored question that `setMessages` has taken off the end in this task, and all after it. */
  private removed: UI_MESSAGE[] = [];

  /** @param options They are read anew for each use, so a wrapper may replace them. Another `id` needs a new instance. */
  constructor(
    public options: GenkitChatOptions<UI_MESSAGE>,
    createChat: (init: ChatInit<UI_MESSAGE>) => Chat,
  ) {
    // The runtime only passes the app's messages through, so it can do without their type.
    this.runtime = new Runtime(this as never, createChat as never);
    this.chat = this.runtime.chat as unknown as Chat;
  }

  readonly getState = (): GenkitChatState<UI_MESSAGE> => this.runtime.publicState as GenkitChatState<UI_MESSAGE>;

  /** Calls the listener whenever `getState()` has changed, until the function that it gives is called. */
  readonly subscribe = (listener: () => void): (() => void) => this.runtime.subscribe(listener);

  /** Loads the chat and keeps it up to date. The function that it gives only lets go of the connection: a turn goes on. */
  readonly attach = (): (() => void) => {
    const { runtime } = this;
    const unwatch = watchPage(runtime);
    runtime.dispatch({
      type: 'attached',
      page: visibility(),
      stored: openOutbox(runtime.storage),
      screen: this.chat.messages,
    });
    return () => {
      unwatch();
      runtime.dispatch({ type: 'page-changed', page: 'away' });
    };
  };

  /** As the SDK's. A message that cannot go yet waits in `queue`, and an edit stops a running turn first. */
  readonly sendMessage = async (given?: NewMessage<UI_MESSAGE>, options?: ChatRequestOptions): Promise<void> => {
    const { runtime, chat } = this;
    if (!given) {
      return isBusy(runtime.state) ? undefined : runtime.call('retry', () => sendAgain(runtime, options));
    }
    const message = this.asEditIfRemoved(given);
    if (message.messageId !== undefined) {
      const edit = toUIMessage(message as NewMessage, message.messageId);
      return this.instead(() => runtime.call('edit', () => chat.sendMessage(message, options)), edit);
    }
    const place = placeOfMessage(runtime.state, chat.messages);
    if (place !== 'queue-end') {
      runtime.dispatch({ type: 'moved-on', screen: chat.messages });
    }
    return place === 'out'
      ? runtime.call('send', () => chat.sendMessage(message, options))
      : runtime.queue.add(message as NewMessage, options, place === 'queue-front');
  };

  /** As the SDK's. It stops a running turn first. */
  readonly regenerate: Chat['regenerate'] = (options) =>
    this.instead(() => this.runtime.call('edit', () => this.chat.regenerate(options)));

  /** Changes the screen alone. But a message that is sent in the same task, after stored ones were taken off the end, is an edit. */
  readonly setMessages = (given: UI_MESSAGE[] | ((messages: UI_MESSAGE[]) => UI_MESSAGE[])): void => {
    const before = this.chat.messages;
    const after = typeof given === 'function' ? given(before) : given;
    const first = before[after.length];
    const isStart = after.every(({ id }, index) => id === before[index]?.id);
    const isStored = first && isQuestion(first) && !idsOf(this.runtime.state.outbox, 'ask').includes(first.id);
    this.chat.messages = after;
    this.removed = isStart && isStored ? before.slice(after.length) : [];
    if (this.removed.length > 0) {
      void nextTask().then(() => {
        this.removed = [];
      });
    }
  };

  /** Catches up with the server, and joins a turn that is running there. */
  readonly resumeStream = (options?: ChatRequestOptions): Promise<void> => {
    this.runtime.transport.addTurnOptions(options);
    this.runtime.dispatch({ type: 'may-have-changed' });
    return this.runtime.until(isAtRest);
  };

  /** Stops the turn. If the server cannot be reached, it is told as soon as it can. */
  readonly stop = (): Promise<void> => {
    const { runtime } = this;
    runtime.dispatch({ type: 'stopped' });
    return runtime.until(({ turn }) => !('isStopped' in turn && turn.isStopped) && !('stop' in turn && turn.stop));
  };

  /** Dismisses the error, and lets the queue go on. */
  readonly clearError = (): void => {
    this.chat.clearError();
    this.runtime.dispatch({ type: 'moved-on', screen: this.chat.messages });
  };

  /** After any error, does the one right thing: loads again, rejoins the turn, goes on from the failed answer, or sends what did not arrive. */
  readonly retry = (): Promise<void> => {
    this.runtime.dispatch({ type: 'retried', screen: this.chat.messages });
    return this.runtime.until(isAtRest);
  };

  /** Takes back a message that is in `queue`, or a message, an edit or a regenerate that failed or was refused. */
  readonly unqueue = (id: string): void => {
    const { runtime } = this;
    if (failedQuestionIn(runtime.state.outbox, id)) {
      runtime.storage.forgetQuestion(id);
    }
    runtime.dispatch({ type: 'unqueued', id, screen: this.chat.messages });
  };

  /** Puts the page before the first message on the screen, if `hasOlder`. */
  readonly loadOlder = (): Promise<void> => {
    this.loadingOlder ??= loadOlder(this.runtime).finally(() => {
      this.loadingOlder = undefined;
    });
    return this.loadingOlder;
  };

  /** Shows another version of an answer, by the `index` in its `metadata.genkit.version`. The chat goes on from there. */
  readonly switchVersion = (messageId: string, index: number): Promise<void> =>
    this.instead(async () => {
      await switchVersion(this.runtime, messageId, index);
      tellOtherTabs(this.chat.id, this.runtime.tabId);
    });

  /** Stops the turn under way and then makes the call, with no gap for a queued message to take. */
  private async instead(call: () => Promise<void>, edit?: UIMessage): Promise<void> {
    const { runtime } = this;
    const waiting = { edit };
    runtime.dispatch({ type: 'stopped' });
    runtime.dispatch({ type: 'call-waits', waiting, screen: this.chat.messages });
    while (isBusy(runtime.state)) {
      runtime.dispatch({ type: 'stopped' });
      await runtime.until((state) => !isBusy(state));
      // The user has edited the same question again meanwhile.
      if (!runtime.state.waitingCalls.includes(waiting)) {
        return;
      }
    }
    runtime.dispatch({ type: 'call-goes', waiting });
    return call();
  }

  /** assistant-ui edits this way. What was removed goes back on the screen, for the SDK to replace. */
  private asEditIfRemoved(message: NewMessage<UI_MESSAGE>): NewMessage<UI_MESSAGE> {
    const { removed, chat } = this;
    const [question] = removed;
    this.removed = [];
    if (!question || message.messageId !== undefined) {
      return message;
    }
    chat.messages = [...chat.messages, ...removed];
    // An id of the message's own would replace the question's.
    return Object.assign({ ...message, messageId: question.id }, { id: question.id });
  }
}

function isAtRest(state: State): boolean {
  const isLooking = state.sync.kind === 'unsure' || state.sync.kind === 'loading';
  return state.page === 'away' || !(isBusy(state) || isLooking || state.isRetryDue);
}
