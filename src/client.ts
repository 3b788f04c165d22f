export { GenkitChatTransport } from './client/transport';
export { messagesFromSnapshot } from './compat/messages-from-snapshot';
export { mapGenkitMessageToUI } from './compat/to-ui';
export { GenkitChatError } from './genkit/errors';
export { getInterrupt, restartInterrupt } from './history/ui-parts';
export { GenkitChat } from './hook/genkit-chat';
export type { GenkitChatOptions, GenkitChatState, QueuedMessage, SendMessageOptions } from './hook/options';
export type * from './public-types';
