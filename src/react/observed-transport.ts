import type { ChatRequestOptions, ChatTransport, UIMessage } from 'ai';
import type { GenkitChatTransport } from '../client/genkit-chat-transport';
import { OBSERVER, type Observed, type TurnEvent } from '../client/turn-observer';
import { isRefusedResume } from '../genkit/errors';
import { isQuestion } from '../history/ui-messages';
import { type Deferred, deferred } from '../util/waiting';

/** What a request is for, where the SDK's options do not tell. */
type Purpose = 'edit' | 'retry';

/** One request of the chat, from its start to its end. */
export interface ChatRequest {
  kind: 'ask' | 'redo' | 'continue' | 'join';
  /** The questions that it carries. */
  questionIds: string[];
  events: Set<TurnEvent['type']>;
  /** Resolves once the server has accepted it, or it has ended. */
  answered: Deferred<void>;
}

export interface RequestHost<UI_MESSAGE extends UIMessage> {
  transport(): GenkitChatTransport<UI_MESSAGE>;
  isAttached(): boolean;
  onStart(request: ChatRequest): void;
  onEvent(event: TurnEvent, request: ChatRequest): void;
  onJoining(state: { isJoining: boolean }): void;
}

/** What the SDK's chat gets as its transport: the app's latest one, with each request watched. */
export class ObservedTransport<UI_MESSAGE extends UIMessage> implements ChatTransport<UI_MESSAGE> {
  readonly resumeStreamIsReplay = true;
  /** The latest request. A look for a running turn that finds none does not count. */
  last: ChatRequest | undefined;
  private purpose: Purpose | undefined;
  /** Those of the message that began the turn. */
  private turnOptions: Pick<ChatRequestOptions, 'headers' | 'body'> = {};

  constructor(private readonly host: RequestHost<UI_MESSAGE>) {}

  /** Marks the request that `call` makes. The SDK may also throw before it makes one. */
  async sendAs(purpose: Purpose, call: () => Promise<void>): Promise<void> {
    this.purpose = purpose;
    try {
      await call();
    } finally {
      this.purpose = undefined;
    }
  }

  addTurnOptions({ headers = this.turnOptions.headers, body = this.turnOptions.body }: ChatRequestOptions = {}): void {
    this.turnOptions = { headers, body };
  }

  sendMessages(options: Parameters<ChatTransport<UI_MESSAGE>['sendMessages']>[0]) {
    const { purpose } = this;
    this.purpose = undefined;
    const { messages, trigger } = options;
    const questions = messages.slice(messages.findLastIndex(({ role }) => role !== 'user') + 1).filter(isQuestion);
    const beginsTurn = purpose !== 'retry' && questions.length > 0;
    if (beginsTurn) {
      this.turnOptions = {};
    }
    this.addTurnOptions(options);

    const isRedo = trigger === 'regenerate-message' || purpose === 'edit';
    const kind = questions.length > 0 ? 'ask' : 'continue';
    const request = this.begin(isRedo ? 'redo' : kind, questions);
    return this.host
      .transport()
      .sendMessages({ ...options, ...this.turnOptions, ...this.observerOf(request, purpose) });
  }

  reconnectToStream(options: Parameters<ChatTransport<UI_MESSAGE>['reconnectToStream']>[0]) {
    const { host, last } = this;
    const request = this.begin('join', []);
    const joining = host
      .transport()
      .reconnectToStream({ ...options, ...this.turnOptions, ...this.observerOf(request) });
    // With nothing to join, this runs before a framework renders, so `isJoining` never shows.
    const endUnlessOpen = (stream: unknown) => {
      if (!stream) {
        this.last = this.last === request && request.events.size === 0 ? last : this.last;
        host.onJoining({ isJoining: false });
      }
    };
    joining.then(endUnlessOpen, () => endUnlessOpen(null));
    host.onJoining({ isJoining: true });
    return joining;
  }

  private begin(kind: ChatRequest['kind'], questions: UIMessage[]): ChatRequest {
    this.last = { kind, questionIds: questions.map(({ id }) => id), events: new Set(), answered: deferred() };
    this.host.onStart(this.last);
    return this.last;
  }

  private observerOf(request: ChatRequest, purpose?: Purpose): Observed {
    const { host } = this;
    return {
      [OBSERVER]: {
        isRetry: purpose === 'retry',
        get isLeaving() {
          return !host.isAttached();
        },
        notify(event) {
          request.events.add(event.type);
          if (event.type === 'connected' || event.type === 'ended') {
            request.answered.resolve();
          }
          host.onEvent(withStaleAsBehind(event), request);
        },
      },
    };
  }
}

/** Genkit's own route has no 409. It refuses an answer to a call that another tab has closed. */
function withStaleAsBehind(event: TurnEvent): TurnEvent {
  return event.type === 'failed' && isRefusedResume(event.error) ? { ...event, cause: 'behind' } : event;
}
