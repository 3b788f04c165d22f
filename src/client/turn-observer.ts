import type { GenkitChatError } from '../genkit/genkit-chat-error';

/** The key under which the hook adds an observer to a request's options. A registered symbol also fits a second install. */
export const OBSERVER = Symbol.for('genkit-chat-transport.observer');

/** The key under which the transport tells the hook whether there is a chat to load. */
export const KEEPS_CHATS = Symbol.for('genkit-chat-transport.keepsChats');

export type TurnEvent =
  /** The server has accepted a connection, the turn's first or a later one. */
  | { type: 'connected' }
  | { type: 'reconnecting' }
  /** The turn was sent from another tab or device. */
  | { type: 'following' }
  /** The screen lacks something that the server has. */
  | { type: 'lagging' }
  /** The chat server has the turn. */
  | { type: 'stored' }
  /** There was no stream to join. The server may never have had the questions of this tab's own turn. */
  | { type: 'gone'; undeliveredIds: string[] }
  | { type: 'failed'; error: GenkitChatError; cause: FailureCause }
  | { type: 'ended' };

/** With `connection` the turn may still be running. With `behind` the chat has moved on elsewhere. */
export type FailureCause = 'turn' | 'connection' | 'behind';

/** What the hook needs to know of a turn, and UI chunks cannot say. */
export interface TurnObserver {
  notify(event: TurnEvent): void;
  /** True if the abort that follows only lets go of the connection, and the turn goes on. */
  readonly isLeaving: boolean;
  /** True if the request is a retry, which the SDK's options do not tell from an edit. */
  readonly isRetry: boolean;
}

export interface Observed {
  [OBSERVER]?: TurnObserver;
}
