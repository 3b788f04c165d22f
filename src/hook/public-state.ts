import type { ChatStatus, UIMessage } from 'ai';
import type { Artifact } from '../genkit/protocol';
import type { CustomStateOf } from '../history/genkit-ui-message';
import type { NewMessage } from './options';
import { statusOf } from './state/due';
import { idsOf, queueIn } from './state/outbox';
import type { State } from './state/state';

/** A message that waits to be sent. */
export interface QueuedMessage<UI_MESSAGE extends UIMessage = UIMessage> {
  /** For `unqueue`. The message keeps it once it is sent. */
  id: string;
  /** What was passed to `sendMessage`. */
  message: NewMessage<UI_MESSAGE>;
}

/** What a `GenkitChat` knows beside its messages. Each change gives a new object. */
export interface GenkitChatState<UI_MESSAGE extends UIMessage = UIMessage> {
  /** As the SDK's, but it also tells of a failed load, and of a turn that is being joined. */
  status: ChatStatus;
  /** Set while `status` is `error`. */
  error: Error | undefined;
  /** True until the chat has first been loaded, or that has failed. */
  isLoading: boolean;
  /** True while a lost connection is being replaced, or a Stop waits for the network. */
  isReconnecting: boolean;
  /** The agent's custom state, as it was loaded, streamed or rewound. */
  custom: CustomStateOf<UI_MESSAGE> | undefined;
  /** The agent's artifacts, as they were loaded, streamed or rewound. */
  artifacts: Artifact[];
  /** Messages that were sent while the chat was loading or answering. They go in order, once no call is open. */
  queue: QueuedMessage<UI_MESSAGE>[];
  /** True if `loadOlder()` has more messages to bring. */
  hasOlder: boolean;
  /** The saved part of an answer that is being joined. It is among the messages until the stream replaces it. */
  draft: UI_MESSAGE | undefined;
}

/** Gives `before` itself if nothing in it has changed. */
export function publicStateOf(state: State, before: GenkitChatState | undefined): GenkitChatState {
  const { turn, outbox, custom, artifacts, draft } = state;
  const status = statusOf(state);
  // The outbox holds what `sendMessage` was given.
  const queue = queueIn(outbox).map(({ id, message }) => ({ id, message: message as NewMessage }));
  const isSameQueue =
    before?.queue.length === queue.length &&
    before.queue.every(({ message }, index) => message === queue[index]?.message);
  const after: GenkitChatState = {
    status,
    error: status === 'error' ? state.problem?.error : undefined,
    isLoading: state.history === 'loading',
    isReconnecting: turn.kind === 'request' ? turn.link === 'reconnecting' : idsOf(outbox, 'stop').length > 0,
    custom,
    artifacts,
    queue: isSameQueue ? before.queue : queue,
    hasOlder: state.known.olderCursor !== undefined,
    draft,
  };
  return before && Object.entries(after).every(([key, value]) => Reflect.get(before, key) === value) ? before : after;
}
