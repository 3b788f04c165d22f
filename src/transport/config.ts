import { GenkitChatError } from '../genkit-chat-error';
import type { NeedsApproval } from '../translate/types';
import type { StreamOptions } from '../wire/agent-client';
import type { SnapshotOptions } from '../wire/get-snapshot';
import type { RequestOptions } from '../wire/post';

export interface TurnStorage {
  getItem(key: string): string | null | undefined;
  setItem(key: string, value: string): unknown;
  removeItem(key: string): unknown;
}

export interface GenkitChatTransportConfig extends StreamOptions, RequestOptions, SnapshotOptions {
  /** Maps a chat id to a session id. Whoever knows that id can read the chat. @default the chat id, which must be a UUID */
  sessionId?: (chatId: string) => string;
  /** Gets the whole error of a failed turn; the SDK passes on only its text. */
  onError?: (error: GenkitChatError) => unknown;
  /** The interrupts to show as approval requests. @default none */
  needsApproval?: NeedsApproval;
  /** `'server'` if the agent has a store, `'client'` if not. @default found out on the first turn */
  stateManagement?: 'server' | 'client';
  /** `false` never names a snapshot, so history only grows: for stores that reject branches. @default true */
  branching?: boolean;
  /** Holds the turn in flight. @default `sessionStorage`, else memory */
  storage?: TurnStorage;
}

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

export function sessionIdOf({ sessionId, stateManagement }: GenkitChatTransportConfig, chatId: string): string {
  // Without a store there is no session that a guessed id could open.
  const id = sessionId ? sessionId(chatId) : (stateManagement === 'client' || UUID.test(chatId)) && chatId;
  if (id) return id;
  throw new GenkitChatError(
    'INVALID_ARGUMENT',
    `The chat id "${chatId}" is not a UUID. Use one, or set the sessionId option.`,
  );
}
