export type { QueuedMessage } from './hook/public-state';
export { type UseGenkitChatHelpers, type UseGenkitChatOptions, useGenkitChat } from './react/use-genkit-chat';
