export type { ChatListStore } from './formats/chat-list-store';
export type { ChatList, ChatSummary, ListChatsOptions, PageOptions } from './formats/chat-wire';
export type { FileStore, StoredFile } from './formats/file-store';
export { compactHistory } from './server/chat/agent/compaction/compact-history';
export type { CompactionOptions, CurrentCall } from './server/chat/agent/scope';
export { type ChatServer, createChatServer } from './server/chat/create-chat-server';
export type { ChatAuth, ChatServerOptions } from './server/chat/options';
