export { GenkitChatTransport } from './client/genkit-chat-transport';
export { messagesFromSnapshot } from './compat/messages-from-snapshot';
export { mapGenkitMessageToUI } from './compat/to-ui';
export { GenkitChatError } from './genkit/genkit-chat-error';
export { getInterrupt, restartInterrupt } from './history/interrupts';
export type * from './public-types';
