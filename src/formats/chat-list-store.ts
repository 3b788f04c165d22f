import type { ChatList } from './chat-wire';

/**
 * What a session store adds to give the chat server a chat list and versions. `postgresStore` has it.
 * The server has checked who owns a chat before it calls any of these. A store with versions must not prune snapshots.
 */
export interface ChatListStore {
  /** Called as each turn begins. It moves the chat to the top of its owner's list, and leaves a name from `renameChat` alone. */
  recordChat(chat: { id: string; owner: string; agent: string; title: string }): Promise<void>;
  /** One page of the owner's chats, latest turn first. `cursor` is an earlier page's `nextCursor`, as a client sent it. */
  listChats(page: { owner: string; cursor: string | undefined; limit: number }): Promise<ChatList>;
  /** Sets the title for good. */
  renameChat(id: string, title: string): Promise<void>;
  /** Removes the chat and all of its snapshots. */
  deleteChat(id: string): Promise<void>;
}

export function isChatListStore(store: object): store is ChatListStore {
  return ['recordChat', 'listChats', 'renameChat', 'deleteChat'].every(
    (method) => typeof Reflect.get(store, method) === 'function',
  );
}
