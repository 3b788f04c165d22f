// What the hook and the transport tell each other beyond the SDK's interface. Registered symbols also fit a second install.
import type { GenkitChatError } from '../genkit/errors';
import type { LoadedChat } from '../history/genkit-ui-message';

/** The key under which the hook adds an observer to a call's options. */
export const OBSERVER = Symbol.for('genkit-chat-transport.observer');

/** The key under which the transport gives the hook its options. */
export const CONFIG = Symbol.for('genkit-chat-transport.config');

export type TurnEvent =
  | { type: 'began'; requestId: string | undefined }
  /** The server has accepted a connection, the turn's first or a later one. */
  | { type: 'connected'; isChatServer: boolean }
  | { type: 'reconnecting' }
  /** The chat server has the turn. */
  | { type: 'stored'; revision: string | undefined; isSenderBehind: boolean }
  /** The answer has its first part. */
  | { type: 'shown' }
  /** The screen lacks something that the server has. */
  | { type: 'lagging' }
  /** The server has had its last word, which came to this revision if it stored the turn's end. */
  | { type: 'concluded'; revision: string | undefined; isAnswered: boolean }
  | { type: 'failed'; error: GenkitChatError; cause: FailureCause }
  | { type: 'ended' };

/** With `connection` the turn may still be running. With `behind` the chat has moved on elsewhere. */
export type FailureCause = 'turn' | 'connection' | 'behind';

interface Observer {
  /** Takes the place of the transport's own, to give its requests a deadline. */
  fetch: typeof fetch;
}

/** What the hook needs to know of a turn, and UI chunks cannot say. */
interface TurnObserver extends Observer {
  notify(event: TurnEvent): void;
  /** True if the abort that follows only lets go of the connection, and the turn goes on. */
  readonly isLeaving: boolean;
  /** True if the request is a retry, which the SDK's options do not tell from an edit. */
  isRetry: boolean;
  revision: string | undefined;
}

/** A load for the hook, which keeps the questions that are not stored by itself. */
export interface LoadObserver extends Observer {
  /** Only what has changed since is fetched. */
  known?: LoadedChat;
  /** Tells what the messages do not: the chat's revision even if it has none, and the turn that runs in it. */
  onLoad?(found: Found): void;
}

export interface Found {
  revision: string | undefined;
  /** The ids that the latest turn has had: its request's, and after a takeover its new one. */
  turnIds: string[];
  isRunning: boolean;
}

export interface Observed<Kind = TurnObserver> {
  [OBSERVER]?: Kind;
}
