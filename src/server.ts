export type { ChatListStore, FindChatsOptions, FoundChats } from './formats/chat-list';
export type { ChatList, ChatSummary, ListChatsOptions, PageOptions } from './formats/chat-wire';
export type { FileStore, StoredFile } from './formats/files';
export { compactHistory } from './server/agent/compaction';
export type { CompactionOptions, CurrentCall } from './server/agent/scope';
export type { ChatServer } from './server/create-chat-server';
export { createChatServer } from './server/create-chat-server';
export type { Limits } from './server/limits';
export type {
  AccessLevel,
  CallToApprove,
  ChatAuth,
  ChatInfo,
  ChatServerOptions,
  RecoveryOptions,
  TurnEnd,
  TurnStart,
} from './server/options';
export type { SendInput, SendOptions, SentTurn } from './server/send';
