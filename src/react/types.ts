import type { ChatInit, ChatStatus, UIMessage } from 'ai';
import type { GenkitChatTransport } from '../client/genkit-chat-transport';
import type { Artifact } from '../genkit/protocol';
import type { CustomStateOf } from '../history/genkit-ui-message';
import type { QueuedMessage } from './message-queue';

export type GenkitChatOptions<UI_MESSAGE extends UIMessage> = Omit<
  ChatInit<UI_MESSAGE>,
  'id' | 'transport' | 'messages'
> & {
  /** The chat to show. With another id the hook lets go of this one, and its turn goes on. */
  id: string;
  /** The transport, which also types the messages. It may be a new one on every render. */
  transport: GenkitChatTransport<UI_MESSAGE>;
  /**
   * Messages to show at once, such as those of `chats.loadChat`, or a greeting. The hook then catches up quietly.
   * @default none, so `isLoading` is true until the chat has loaded
   */
  messages?: NoInfer<UI_MESSAGE>[];
  /**
   * The custom state that goes with `messages`.
   * @default undefined
   */
  custom?: CustomStateOf<NoInfer<UI_MESSAGE>>;
  /**
   * The artifacts that go with `messages`.
   * @default none
   */
  artifacts?: Artifact[];
};

/** What went wrong last, and so what `retry()` has to do. */
export type Problem =
  | { kind: 'load'; error: Error }
  /** The connection was lost, and the turn may still be running. */
  | { kind: 'connection'; error: Error }
  | { kind: 'turn'; error: Error }
  /** The tab was behind. It shows as no error, unless catching up fails. */
  | { kind: 'behind'; error: Error };

export interface GenkitChatState<UI_MESSAGE extends UIMessage> {
  /** True until the chat has first been loaded, or that has failed. */
  isLoading: boolean;
  /** True while a lost connection is being replaced. */
  isReconnecting: boolean;
  /** The agent's custom state, as it was loaded, streamed or rewound. */
  custom: CustomStateOf<UI_MESSAGE> | undefined;
  /** The agent's artifacts, as they were loaded, streamed or rewound. */
  artifacts: Artifact[];
  /** Messages that were sent while the chat was loading or answering. They go in order, once no call is open. */
  queue: QueuedMessage<UI_MESSAGE>[];
  /** True while a running turn is being joined. The SDK's status says nothing until its stream is open. */
  isJoining: boolean;
  problem: Problem | undefined;
}

export function initialStateOf<UI_MESSAGE extends UIMessage>({
  messages,
  custom,
  artifacts = [],
}: GenkitChatOptions<UI_MESSAGE>): GenkitChatState<UI_MESSAGE> {
  return {
    isLoading: !messages,
    isReconnecting: false,
    isJoining: false,
    custom,
    artifacts,
    queue: [],
    problem: undefined,
  };
}

/** The SDK forgets an error whenever it resumes, and knows of no failed load, so the problem decides. */
export function statusOf(
  sdkStatus: ChatStatus,
  problem: Problem | undefined,
): { status: ChatStatus; error: Error | undefined } {
  if (sdkStatus === 'submitted' || sdkStatus === 'streaming') {
    return { status: sdkStatus, error: undefined };
  }
  if (problem?.kind === 'behind') {
    return { status: 'submitted', error: undefined };
  }
  return { status: problem ? 'error' : 'ready', error: problem?.error };
}
