import type { ChatListStore } from '../../formats/chat-list-store';
import type { ErrorMask } from './errors';
import type { ChatAuth } from './options';
import type { Snapshots } from './store/snapshots';
import type { Streams } from './stream/streams';
import type { LocalTurns } from './turn/local-turns';

/** What all requests of one chat server share. */
export interface Services {
  snapshots: Snapshots;
  /** The same store, if it keeps a chat list and versions. */
  list: ChatListStore | undefined;
  streams: Streams;
  turns: LocalTurns;
  errors: ErrorMask;
  heartbeatMs: number;
  hasAuthentication: boolean;
  waitUntil(turn: Promise<void>): unknown;
}

/** Who asks, and through which agent's route. */
export interface Caller {
  /** What the agent and the store get as Genkit's context. */
  context: { auth?: ChatAuth; body?: object };
  owner: string | undefined;
  /** Unset for what a user may do to any chat of theirs. */
  agentName: string | undefined;
}
