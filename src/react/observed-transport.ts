import type { ChatRequestOptions, ChatTransport, UIMessage } from 'ai';
import type { GenkitChatTransport } from '../client/genkit-chat-transport';
import { OBSERVER, type TurnEvent } from '../client/turn-observer';

/** One request of the chat, from its start to its end. */
export interface ChatRequest {
  kind: 'ask' | 'redo' | 'continue' | 'join';
  /** The questions that it carries. */
  questionIds: string[];
  events: Set<TurnEvent['type']>;
}

export interface RequestHost<UI_MESSAGE extends UIMessage> {
  transport(): GenkitChatTransport<UI_MESSAGE>;
  isAttached(): boolean;
  onStart(request: ChatRequest): void;
  onEvent(event: TurnEvent, request: ChatRequest): void;
}

/** What the SDK's chat gets as its transport: the app's latest one, with each request watched. */
export class ObservedTransport<UI_MESSAGE extends UIMessage> implements ChatTransport<UI_MESSAGE> {
  readonly resumeStreamIsReplay = true;
  last: ChatRequest | undefined;
  /** What the next request is for, where the SDK's options do not tell. */
  purpose: 'edit' | 'retry' | undefined;
  /** Those of the message that began the turn. */
  private turnOptions: Pick<ChatRequestOptions, 'headers' | 'body'> = {};

  constructor(private readonly host: RequestHost<UI_MESSAGE>) {}

  sendMessages(options: Parameters<ChatTransport<UI_MESSAGE>['sendMessages']>[0]) {
    const { purpose } = this;
    this.purpose = undefined;
    const { messages, trigger } = options;
    const questions = messages.slice(messages.findLastIndex(({ role }) => role !== 'user') + 1);
    const beginsTurn = purpose !== 'retry' && questions.length > 0;
    const inherited = beginsTurn ? {} : this.turnOptions;
    this.turnOptions = { headers: options.headers ?? inherited.headers, body: options.body ?? inherited.body };

    const isRedo = trigger === 'regenerate-message' || purpose === 'edit';
    const kind = questions.length > 0 ? 'ask' : 'continue';
    const observer = this.observe(
      { kind: isRedo ? 'redo' : kind, questionIds: questions.map(({ id }) => id), events: new Set() },
      purpose,
    );
    return this.host.transport().sendMessages({ ...options, ...this.turnOptions, ...observer });
  }

  reconnectToStream(options: Parameters<ChatTransport<UI_MESSAGE>['reconnectToStream']>[0]) {
    const observer = this.observe({ kind: 'join', questionIds: [], events: new Set() }, undefined);
    return this.host.transport().reconnectToStream({ ...options, ...this.turnOptions, ...observer });
  }

  private observe(request: ChatRequest, purpose: ObservedTransport<UI_MESSAGE>['purpose']) {
    const { host } = this;
    this.last = request;
    host.onStart(request);
    const observer = {
      isRetry: purpose === 'retry',
      get isLeaving() {
        return !host.isAttached();
      },
      notify(event: TurnEvent) {
        request.events.add(event.type);
        host.onEvent(event, request);
      },
    };
    return { [OBSERVER]: observer };
  }
}
