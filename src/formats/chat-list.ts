import { GenkitChatError } from '../genkit/errors';
import type { Message } from '../genkit/protocol';
import type { ChatList, ChatSummary, ListChatsOptions } from './chat-wire';
import { readTurnStamp } from './stamp';

const MAX_METADATA_BYTES = 8192;
const MAX_TITLE_LENGTH = 80;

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

interface ListedChat {
  owner: string | undefined;
  title: string | undefined;
  updatedAt: string | undefined;
  metadata: ChatMetadata;
  isDeleted: boolean;
}

/** What a chat is given when it is imported. */
export interface NewEntry {
  title: string | undefined;
  /** As ISO text. */
  updatedAt: string | undefined;
  metadata: ChatMetadata;
}

/** What `postgresStore` knows of chats beyond a plain list: their metadata, whether they were deleted, and how to find them. */
export interface ChatCatalog {
  /** `undefined` for an id that has never been used. */
  read(chatId: string): Promise<ListedChat | undefined>;
  writeEntry(chatId: string, entry: NewEntry): Promise<void>;
  /** Lets the id of a deleted chat be used again. */
  forgetDelete(chatId: string): Promise<void>;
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

/** A chat's title until it is renamed: the start of its first question, or the name of that question's file. */
export function deriveTitle(messages: Message[]): string {
  const first = messages.find(({ role }) => role === 'user');
  const parts = readTurnStamp(first ?? {})?.questions[0]?.parts ?? [];
  const text = first?.content.map((part) => part.text ?? '').join(' ') ?? '';
  const fileName = parts.find((part) => part.type === 'file')?.filename;
  return shorten(text) || shorten(String(fileName ?? '')) || 'Untitled';
}

/** Without line breaks, control characters and halves of surrogate pairs. */
export function asOneLine(text: string): string {
  return text.replace(/[\s\p{Cc}\p{Cs}]+/gu, ' ').trim();
}

/** It never cuts an emoji or an accented letter in two. */
function shorten(text: string): string {
  // Far more than a title is enough to get one, whatever white space it holds.
  const line = asOneLine(text.trimStart().slice(0, 100 * MAX_TITLE_LENGTH));
  if (line.length <= MAX_TITLE_LENGTH) {
    return line;
  }
  return line.slice(0, new Intl.Segmenter().segment(line).containing(MAX_TITLE_LENGTH)?.index).trimEnd();
}
