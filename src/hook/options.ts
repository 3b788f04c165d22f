import type { AbstractChat, ChatInit, UIMessage } from 'ai';
import type { GenkitChatTransport } from '../client/transport';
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
