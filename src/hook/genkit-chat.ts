import type { AbstractChat, ChatInit, ChatRequestOptions, FileUIPart, UIMessage } from 'ai';
import { readAnswerMetadata, withoutMarks } from '../formats/answer-metadata';
import type { QuestionEntry } from '../formats/outbox';
import { GenkitChatError } from '../genkit/errors';
import { isQuestion } from '../history/ui-messages';
import { ignore, nextTask } from '../util/waiting';
import { loadOlder, readVisibility, switchVersion, watchPage } from './effects';
import type { GenkitChatOptions, GenkitChatState, NewMessage, SendMessageOptions } from './options';
import {
  afterAsk,
  afterMovingOn,
  afterRedo,
  afterRetry,
  afterSetMessages,
  afterStop,
  afterUnqueue,
  afterUnreadFiles,
  isBeingRead,
  newQuestionEntry,
  withFields,
  withRetryStarted,
} from './outbox';
import { Runtime } from './runtime';
import { activeIn, isQuestionEntry, isWaiting } from './screen';
import type { Extras } from './sdk-chat';
import { doubted, IDLE, isBusy, isLooking, type State } from './state';
import { openOutbox } from './stored-outbox';
import { afterAttach } from './sync';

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
  private loadingOlder: Promise<boolean> | undefined;
  /** The stored question that `setMessages` has taken off the end in this task, and all that was confirmed after it. */
  private removed: UIMessage[] = [];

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
    runtime.update((state) => afterAttach({ ...state, page: readVisibility() }, openOutbox(runtime.storage)));
    return () => {
      unwatch();
      runtime.sdk.releaseClaims();
      runtime.update((state) => {
        const { phase } = state;
        return { ...state, page: 'away', phase: phase.kind === 'starting' && phase.join ? IDLE : phase };
      });
    };
  };

  /** As the SDK's. A message that cannot go yet waits in `queue`, and an edit stops a running turn first. */
  readonly sendMessage = async (message?: NewMessage<UI_MESSAGE>, options?: SendMessageOptions): Promise<void> => {
    const { runtime, chat } = this;
    if (!message) {
      return isBusy(runtime.state) ? undefined : this.sendAgain(options);
    }
    const editedId = message.messageId ?? this.putRemovedBack();
    if (editedId === undefined) {
      const id = ('id' in message && message.id) || chat.generateId();
      return this.submit(
        afterAsk,
        { ...newQuestionEntry(id, message, options?.body), ...(options?.steer && { steers: true }) },
        options,
      );
    }
    if (chat.messages.find(({ id }) => id === editedId)?.role !== 'user') {
      throw new GenkitChatError('NOT_FOUND', `The user's message ${editedId} was not found.`);
    }
    return this.submit(afterRedo, { ...newQuestionEntry(editedId, message, options?.body), isEdit: true }, options);
  };

  /** As the SDK's. It stops a running turn first. */
  readonly regenerate: Chat['regenerate'] = async ({ messageId, ...options } = {}) => {
    const { messages } = this.chat;
    const end = messageId === undefined ? messages.length : messages.findIndex(({ id }) => id === messageId) + 1;
    const question = messages.slice(0, end).findLast(isQuestion);
    if (!question) {
      throw new GenkitChatError('NOT_FOUND', `The question for ${messageId ?? 'the last message'} was not found.`);
    }
    const asked = readAnswerMetadata(question).refused ? withoutMarks(question) : question;
    return this.submit(afterRedo, newQuestionEntry(question.id, asked, options.body), options);
  };

  /** Changes the screen alone. But a message that is sent in the same task, after stored ones were taken off the end, is an edit. */
  readonly setMessages = (given: UI_MESSAGE[] | ((messages: UI_MESSAGE[]) => UI_MESSAGE[])): void => {
    const { runtime, chat } = this;
    const before = chat.messages;
    const after = typeof given === 'function' ? given(before) : given;
    const first = before[after.length];
    const isStart = after.every(({ id }, index) => id === before[index]?.id);
    const { confirmed } = runtime.state;
    const place = isStart && first && isQuestion(first) ? confirmed.findIndex(({ id }) => id === first.id) : -1;
    this.removed = place < 0 ? [] : confirmed.slice(place);
    chat.messages = after;
    runtime.update(afterSetMessages);
    if (place >= 0) {
      void nextTask().then(() => {
        this.removed = [];
      });
    }
  };

  /** Catches up with the server, and joins a turn that is running there. */
  readonly resumeStream = (options?: ChatRequestOptions): Promise<void> => {
    this.runtime.sdk.addTurnOptions(options);
    this.runtime.update(doubted);
    return this.runtime.until(isAtRest);
  };

  /** Stops the turn. If the server cannot be reached, it is told as soon as it can. */
  readonly stop = (): Promise<void> => {
    this.runtime.update(afterStop);
    return this.runtime.until(
      ({ phase }) => !('isStopped' in phase && phase.isStopped) && !('stop' in phase && phase.stop),
    );
  };

  /** Dismisses the error, and lets the queue go on. */
  readonly clearError = (): void => {
    this.chat.clearError();
    this.runtime.update(afterMovingOn);
  };

  /** After any error, does the one right thing: loads again, rejoins the turn, goes on from the failed answer, or sends what did not arrive. */
  readonly retry = (): Promise<void> => {
    const { problem, known } = this.runtime.state;
    if (problem?.action === 'load-older' && known.olderCursor !== undefined) {
      return this.loadOlder().then(ignore);
    }
    this.runtime.update(afterRetry);
    return this.runtime.until(isAtRest);
  };

  /** Takes back a message that is in `queue`, or a message, an edit or a regenerate that failed or was refused. */
  readonly unqueue = (id: string): void => this.runtime.update((state) => afterUnqueue(state, id));

  /** Puts the page before the first message on the screen, if `hasOlder`. Resolves with false if that fails. */
  readonly loadOlder = (): Promise<boolean> => {
    this.loadingOlder ??= loadOlder(this.runtime).finally(() => {
      this.loadingOlder = undefined;
    });
    return this.loadingOlder;
  };

  /** Shows another version of a message, by the `index` in its `metadata.genkit.version`. The chat goes on from there. */
  readonly switchVersion = async (messageId: string, index: number): Promise<void> => {
    const { runtime } = this;
    runtime.update((state) => afterStop({ ...state, waitingSwitches: state.waitingSwitches + 1 }));
    while (isBusy(runtime.state)) {
      await runtime.until((state) => !isBusy(state));
    }
    return switchVersion(runtime, messageId, index);
  };

  /** Resolves once the entry's request has ended, the entry has been taken back, or the page has left the chat. */
  private async submit(
    add: (state: State, screen: UIMessage[], entry: QuestionEntry) => State,
    entry: QuestionEntry,
    { headers, body }: ChatRequestOptions = {},
  ): Promise<void> {
    const { runtime } = this;
    const findEntry = ({ outbox }: State) =>
      outbox.filter(isQuestionEntry).filter((each) => each.requestId === entry.requestId);
    const extras: Extras = { options: { headers, body } };
    runtime.sdk.extras.set(entry.requestId, extras);
    runtime.update((state, screen) => add(state, screen, entry));
    runtime.startWhatIsDue();
    if (isBeingRead(entry)) {
      try {
        const message = { ...entry.message, files: await readFiles(entry.message.files as FileList) };
        runtime.update((state) => ({ ...state, outbox: withFields(state.outbox, findEntry(state), { message }) }));
      } catch (error) {
        runtime.update((state) => afterUnreadFiles(state, findEntry(state)));
        throw error;
      }
    }
    const isLeaving = (state: State) =>
      state.page !== 'away' &&
      findEntry(state).some(
        (each) => isWaiting(each) || (each.status === 'sending' && state.phase.kind === 'starting'),
      );
    // A request that is refused may put its entries back in the queue.
    do {
      await runtime.until((state) => !isLeaving(state));
      await extras.request;
    } while (isLeaving(runtime.state));
  }

  private sendAgain(options: ChatRequestOptions | undefined): Promise<void> {
    const { runtime } = this;
    runtime.update(withRetryStarted);
    return runtime.sdk.start(options);
  }

  /** assistant-ui edits by taking messages off the end and sending one. Gives the id of the question that is edited. */
  private putRemovedBack(): string | undefined {
    const removed = this.removed.splice(0);
    if (removed.length > 0) {
      this.runtime.update((state) => ({ ...state, confirmed: [...state.confirmed, ...removed] }));
    }
    return removed[0]?.id;
  }
}

function isAtRest(state: State): boolean {
  const hasNext = state.isRetryDue || activeIn(state.outbox, 'due').length > 0;
  return state.page === 'away' || !(isBusy(state) || isLooking(state) || hasNext);
}

/** A `FileList` cannot be stored, and empties when its input is reset. */
function readFiles(files: FileList): Promise<FileUIPart[]> {
  const readFile = (file: File) =>
    new Promise<FileUIPart>((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () =>
        resolve({ type: 'file', mediaType: file.type, filename: file.name, url: String(reader.result) });
      reader.onerror = () => reject(reader.error);
      reader.readAsDataURL(file);
    });
  return Promise.all(Array.from(files, readFile));
}
