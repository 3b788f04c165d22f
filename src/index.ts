export type { ChatTransport, UIMessage, UIMessageChunk } from 'ai';
export type { GenkitUIMessage } from './messages/genkit-ui-message';
export { getInterrupt, type RestartInterruptOutput, restartInterrupt } from './messages/interrupts';
export type { ResolvedToolResult } from './messages/lookups';
export {
  currentTurnResolvedTools,
  extractResolvedToolResults,
  findLastNonEmptyUserMessage,
  findLastUserMessage,
} from './messages/lookups';
export { mapUIMessageToGenkit, mapUIPartToGenkit } from './messages/mappers';
export { messagesFromSnapshot } from './messages/messages-from-snapshot';
export { mapGenkitMessageToUI } from './messages/to-ui';
export { completeToolCalls } from './server/complete-tool-calls';
export { rewindable } from './server/rewindable';
export { toGenerateOptions } from './server/to-generate-options';
export { toUIMessageStream } from './server/to-ui-message-stream';
export type { GenkitChatTransportConfig } from './transport/config';
