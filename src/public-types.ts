// The types that both core entries export.
export type { ChatTransport, UIMessage, UIMessageChunk } from 'ai';
export type { GenkitChatTransportConfig, TurnStorage } from './client/config';
export type { ResolvedToolResult } from './compat/to-genkit';
export type { AnswerMetadata } from './formats/answer-metadata';
export type { ChatEntry, ChatList, ChatSummary, ListChatsOptions, PageOptions } from './formats/chat-wire';
export type { RetryOptions } from './genkit/connection';
export type { ErrorReason } from './genkit/errors';
export type { Artifact, Message as GenkitMessage, Part as GenkitPart, Snapshot } from './genkit/protocol';
export type { GenkitUIMessage, LoadedChat } from './history/genkit-ui-message';
export type { RestartInterruptOutput } from './history/ui-parts';
export type { Interrupt, NeedsApproval } from './translate/needs-approval';
