import type { AbstractChat, ChatInit, ChatRequestOptions, ChatStatus, UIMessage } from 'ai';
import type { GenkitChatTransport } from '../client/transport';
import type { ChatEntry } from '../formats/chat-wire';
import type { Artifact } from '../genkit/protocol';
import type { CustomStateOf } from '../history/genkit-ui-message';

export type NewMessage<UI_MESSAGE extends UIMessage = UIMessage> = NonNullable<
  Parameters<AbstractChat<UI_MESSAGE>['sendMessage']>[0]
>;

/** The options of the SDK's chat, with `id` and `transport` required. All that `loadChat` gives can be spread into them. */
export type GenkitChatOptions<UI_MESSAGE extends UIMessage = UIMessage> = Omit<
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
  /** The custom state that goes with `messages`. */
  custom?: CustomStateOf<NoInfer<UI_MESSAGE>>;
  /** The artifacts that go with `messages`. */
  artifacts?: Artifact[];
  /** The cursor that goes with `messages`, if they are a page. */
  olderCursor?: string;
  /** The answer that was being written when `messages` were loaded. */
  draft?: NoInfer<UI_MESSAGE>;
  /** The revision that `messages` were loaded at. */
  revision?: string;
  /** The chat's entry that goes with `messages`. */
  info?: ChatEntry;
  /**
   * How many messages to load at first, and with each `loadOlder()`. It is rounded up to whole turns.
   * @default all
   */
  pageSize?: number;
  /**
   * Keeps one request open while the page is visible, so that turns from other devices, other users and server code
   * appear at once. It needs the chat server.
   * @default false, so they appear at the next focus
   */
  live?: boolean;
};

/** The options of `sendMessage`. */
export interface SendMessageOptions extends ChatRequestOptions {
  /**
   * On the chat server: a running answer ends after its current step, so that this message need not wait for a long job.
   * @default false
   */
  steer?: boolean;
}

/** A message that waits to be sent. */
export interface QueuedMessage<UI_MESSAGE extends UIMessage = UIMessage> {
  /** For `unqueue`. The message keeps it once it is sent. */
  id: string;
  /** What was passed to `sendMessage`. */
  message: NewMessage<UI_MESSAGE>;
  /** True if it was sent with `steer`. */
  steers?: boolean;
}

/** What a `GenkitChat` knows beside its messages. Each change gives a new object. */
export interface GenkitChatState<UI_MESSAGE extends UIMessage = UIMessage> {
  /** As the SDK's, but it also tells of a failed load, and of a turn that is being joined. */
  status: ChatStatus;
  /** Set while `status` is `error`. */
  error: Error | undefined;
  /** True until the chat has first been loaded, or that has failed. */
  isLoading: boolean;
  /** True while a request that met an outage has attempts left, or a Stop waits for the network. */
  isReconnecting: boolean;
  /** The agent's custom state, as it was loaded, streamed or rewound. */
  custom: CustomStateOf<UI_MESSAGE> | undefined;
  /** The agent's artifacts, as they were loaded, streamed or rewound. */
  artifacts: Artifact[];
  /** On the chat server, once the chat exists: its title and status, and what this user may do. */
  info: ChatEntry | undefined;
  /** Messages that were sent while the chat was loading or answering. They go in order, once no call is open. */
  queue: QueuedMessage<UI_MESSAGE>[];
  /** The ids of the messages on the screen that the server is not known to have: questions, and answers whose calls the user has answered. */
  unconfirmed: string[];
  /** True if `loadOlder()` has more messages to bring. */
  hasOlder: boolean;
  /** The saved part of an answer that is being joined. It is among the messages until the stream replaces it. */
  draft: UI_MESSAGE | undefined;
}
