import type { StreamOptions } from '../genkit/agent-stream';
import { GenkitChatError } from '../genkit/errors';
import type { SnapshotOptions } from '../genkit/get-snapshot';
import type { RequestOptions } from '../genkit/post';
import type { NeedsApproval } from '../translate/needs-approval';

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** Where the transport keeps the turn in flight. It must be synchronous, as `sessionStorage` is. */
export interface TurnStorage {
  getItem(key: string): string | null | undefined;
  setItem(key: string, value: string): unknown;
  removeItem(key: string): unknown;
}

/** The options of `GenkitChatTransport`. Only `url` is required. */
export interface GenkitChatTransportConfig extends StreamOptions, RequestOptions, SnapshotOptions {
  /**
   * Maps a chat id to the agent's session id. Unless the server checks ownership, whoever knows that id can read the chat.
   * @default the chat id itself, which must then be a UUID
   */
  sessionId?: (chatId: string) => string;
  /**
   * Gets the whole error of a failed turn. The SDK passes on only its text.
   * @default none
   */
  onError?: (error: GenkitChatError) => unknown;
  /**
   * The interrupts to show as approval requests: tool names, or a function that picks them.
   * @default none
   */
  needsApproval?: NeedsApproval;
  /**
   * `'server'` if the agent has a store, `'client'` if the messages have to carry its state.
   * @default found out on the first turn
   */
  stateManagement?: 'server' | 'client';
  /**
   * `false` never names a snapshot, so history only grows. It is for stores that reject branches on Genkit's own route.
   * @default true
   */
  branching?: boolean;
  /**
   * Holds the turn in flight and the hook's outbox, so that they outlive a reload. One that throws never fails a turn.
   * @default `sessionStorage`, or memory where there is none
   */
  storage?: TurnStorage;
}

export function sessionIdOf({ sessionId, stateManagement }: GenkitChatTransportConfig, chatId: string): string {
  // Without a store there is no session that a guessed id could open.
  const isUsable = stateManagement === 'client' || UUID.test(chatId);
  const id = sessionId ? sessionId(chatId) : isUsable && chatId;
  if (id) {
    return id;
  }
  throw new GenkitChatError(
    'INVALID_ARGUMENT',
    `The chat id "${chatId}" is not a UUID. Use one, or set the sessionId option.`,
  );
}
