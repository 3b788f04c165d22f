export type { ChatTransport, UIMessage, UIMessageChunk } from 'ai';
export { GenkitChatError } from './genkit-chat-error';
export type { GenkitUIMessage } from './messages/genkit-ui-message';
export { getInterrupt, type RestartInterruptOutput, restartInterrupt } from './messages/interrupts';
export type { ResolvedToolResult } from './messages/lookups';
export { messagesFromSnapshot } from './messages/messages-from-snapshot';
export { mapGenkitMessageToUI } from './messages/to-ui';
export type { GenkitChatTransportConfig } from './transport/config';
export { GenkitChatTransport } from './transport/genkit-chat-transport';
