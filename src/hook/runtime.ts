import type { AbstractChat, ChatInit, UIMessage } from 'ai';
import { CONFIG } from '../client/hook-link';
import { ChatStorage } from '../client/storage';
import { withAllFileUrls } from '../formats/files';
import { randomId } from '../util/random-id';
import { ignore } from '../util/waiting';
import { type Activity, activities, listActivities } from './effects';
import type { GenkitChatOptions, GenkitChatState, NewMessage, QueuedMessage } from './options';
import { awaitsServer, isBeingRead, queueIn, requestsNoted, withGivenAnswers, withNextStarted } from './outbox';
import { activeIn, drawScreen, withDraft } from './screen';
import { SdkLink } from './sdk-chat';
import { type Context, initialState, type State } from './state';
import { saveOutbox } from './stored-outbox';

/** The state may have come to ask for these again just as they ended. The others are done once, until they are aborted. */
const REPEATABLE: Activity[] = ['load', 'wait', 'deliver-stops', 'steer'];

/** Holds the state, and after each change makes the world follow it: the screen, `storage`, the app and the network. */
export class Runtime implements Context {
  readonly chat: AbstractChat<UIMessage>;
  readonly sdk = new SdkLink(this);
  state: State;
  publicState: GenkitChatState;
  private readonly listeners = new Set<() => void>();
  private readonly waiters = new Set<() => void>();
  private readonly running = new Map<Activity, AbortController>();
  private isReviewDue = false;
  private madeTabId: string | undefined;

  constructor(
    private readonly owner: { options: GenkitChatOptions },
    createChat: (init: ChatInit<UIMessage>) => AbstractChat<UIMessage>,
  ) {
    const options = withAllFileUrls(owner.options, this.config.url);
    this.state = initialState(options);
    this.publicState = toPublicState(this.state, undefined);
    const messages = options.messages && withDraft(options.messages, options.draft);
    // The queue of `ai` 7 would hold back a message that is typed past a call. The outbox takes its place.
    const withoutSdkQueue = { ...options, experimental_queue: false };
    this.chat = createChat({ ...withoutSdkQueue, messages, transport: this.sdk, ...this.sdk.callbacks() });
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

  readonly update: Context['update'] = (change) => {
    const before = this.state;
    const shown = this.chat.messages;
    const after = change(withGivenAnswers(before, shown), shown);
    if (after === before) {
      return;
    }
    this.state = after;
    if (after.outbox !== before.outbox || after.user !== before.user) {
      const isSameUser = before.user === undefined || before.user === after.user;
      saveOutbox(this.storage, isSameUser ? before.outbox : [], after);
    }
    const drawnFrom = (state: State) => [state.confirmed, state.outbox, state.draft, state.history, state.phase.kind];
    if (!areSame(drawnFrom(before), drawnFrom(after))) {
      const screen = drawScreen(after, shown);
      if (!areSame(screen, shown)) {
        this.chat.messages = screen;
      }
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

  startWhatIsDue(): void {
    this.update(withNextStarted);
    const { phase, outbox } = this.state;
    if (phase.kind === 'starting' && !activeIn(outbox, 'sending').some(isBeingRead)) {
      this.sdk.start().catch(ignore);
    }
  }

  /** Changes that come together, as StrictMode's detach and attach do, then start and stop nothing in between. */
  private reviewSoon(): void {
    if (!this.isReviewDue) {
      this.isReviewDue = true;
      queueMicrotask(() => this.review());
    }
  }

  private review(): void {
    this.isReviewDue = false;
    this.startWhatIsDue();
    this.runActivities(listActivities(this.state, { isLive: Boolean(this.options.live) }));
    for (const check of this.waiters) {
      check();
    }
    for (const requestId of this.sdk.extras.keys()) {
      if (!this.state.outbox.some((entry) => entry.requestId === requestId)) {
        this.sdk.extras.delete(requestId);
      }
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
      void activities[name](this, controller.signal).then(() => {
        if (REPEATABLE.includes(name) && this.running.get(name) === controller) {
          this.running.delete(name);
          this.reviewSoon();
        }
      });
    }
  }

  private publish(): void {
    const before = this.publicState;
    this.publicState = toPublicState(this.state, before);
    for (const listener of this.publicState === before ? [] : this.listeners) {
      listener();
    }
  }
}

function areSame(a: unknown[], b: unknown[]): boolean {
  return a.length === b.length && a.every((item, index) => item === b[index]);
}

/** Gives `before` itself if nothing in it has changed. */
function toPublicState(state: State, before: GenkitChatState | undefined): GenkitChatState {
  const { phase, outbox, custom, artifacts, info, draft } = state;
  const status = toStatus(state);
  // The outbox holds what `sendMessage` was given.
  const queue = queueIn(outbox).map(({ questionId, message, steers }) => ({
    id: questionId,
    message: message as NewMessage,
    ...(steers && { steers }),
  }));
  const unconfirmed = activeIn(outbox, 'sending', 'unknown', 'missed', 'failed', 'refused').map((entry) =>
    entry.kind === 'answer' ? entry.answerId : entry.questionId,
  );
  const listGiven = (queued: QueuedMessage[]) => queued.map(({ message }) => message);
  const isWaitingForNetwork = state.isInOutage || requestsNoted(outbox, 'stop').length > 0;
  const after: GenkitChatState = {
    status,
    error: status === 'error' ? state.problem?.error : undefined,
    isLoading: state.history === 'loading',
    isReconnecting: phase.kind === 'request' ? phase.link === 'reconnecting' : isWaitingForNetwork,
    custom,
    artifacts,
    info,
    queue: before && areSame(listGiven(before.queue), listGiven(queue)) ? before.queue : queue,
    unconfirmed: before && areSame(before.unconfirmed, unconfirmed) ? before.unconfirmed : unconfirmed,
    hasOlder: state.known.olderCursor !== undefined,
    draft,
  };
  return before && areSame(Object.values(before), Object.values(after)) ? before : after;
}

function toStatus(state: State): GenkitChatState['status'] {
  const { phase, problem, outbox } = state;
  if (phase.kind === 'request' && phase.hasOutput) {
    return 'streaming';
  }
  if (
    phase.kind === 'request' ||
    phase.kind === 'starting' ||
    activeIn(outbox, 'due').length > 0 ||
    awaitsServer(state)
  ) {
    return 'submitted';
  }
  return problem ? 'error' : 'ready';
}
