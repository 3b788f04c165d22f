export type { ChatListStore, FindChatsOptions, FoundChats } from './formats/chat-list';
export type { AccessLevel, ChatEntry, ChatList, ChatSummary, ListChatsOptions, PageOptions } from './formats/chat-wire';
export type { FileRange, FileStore, StoredFile } from './formats/files';
export { compactHistory } from './server/agent/compaction';
export type { CompactionOptions, CurrentCall } from './server/agent/scope';
export type { WritablePart } from './server/agent/writes';
export type { ChatServer } from './server/create-chat-server';
export { createChatServer } from './server/create-chat-server';
export type { ChatFile } from './server/files';
export type { NewChat } from './server/import/create-chat';
export type { Limits } from './server/limits';
export type { FileInfo } from './server/model-files';
export type {
  CallToApprove,
  ChatAuth,
  ChatInfo,
  ChatServerOptions,
  RecoveryOptions,
  TurnEnd,
  TurnStart,
} from './server/options';
export type { SendInput, SendOptions, SentTurn } from './server/send';
