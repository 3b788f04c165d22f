export type { QueuedMessage } from './react/message-queue';
export { type UseGenkitChatHelpers, type UseGenkitChatOptions, useGenkitChat } from './react/use-genkit-chat';
