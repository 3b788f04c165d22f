// What `postgresStore` knows of chats beyond a plain list: their metadata, and how to find them.
import { GenkitChatError } from '../genkit/genkit-chat-error';
import type { ChatList, ChatSummary, ListChatsOptions } from './chat-wire';

const MAX_METADATA_BYTES = 8192;

export type ChatMetadata = Record<string, unknown>;

/** Which chats `findChats` gives. */
export interface FindChatsOptions extends ListChatsOptions {
  /** Only this user's. */
  owner?: string;
}

/** One page of the chats that were found, latest turn first. */
export interface FoundChats {
  chats: (ChatSummary & { owner: string; metadata: ChatMetadata })[];
  nextCursor?: string;
}

export interface ChatCatalog {
  readMetadata(chatId: string): Promise<ChatMetadata>;
  /** Replaces the metadata atomically. It does nothing if there is no such chat. */
  changeMetadata(chatId: string, change: (current: ChatMetadata) => ChatMetadata): Promise<void>;
  find(filter: FindChatsOptions & { limit: number }): Promise<FoundChats>;
}

/** The key under which a session store offers its catalog. A registered symbol fits both module formats. */
export const CATALOG = Symbol.for('genkit-chat-transport.catalog');

/** The page as one user's own list, which a browser may get. */
export function withoutOwners(found: FoundChats): ChatList {
  return { ...found, chats: found.chats.map(({ owner: _, ...chat }) => chat) };
}

/** `null` removes a key. Throws if the result is too large. */
export function mergeMetadata(current: ChatMetadata, change: ChatMetadata): ChatMetadata {
  const entries = Object.entries({ ...current, ...JSON.parse(JSON.stringify(change)) });
  const merged = Object.fromEntries(entries.filter(([, value]) => value !== null));
  if (new TextEncoder().encode(JSON.stringify(merged)).length > MAX_METADATA_BYTES) {
    throw new GenkitChatError('INVALID_ARGUMENT', `A chat's metadata can hold ${MAX_METADATA_BYTES} bytes at most.`);
  }
  return merged;
}
