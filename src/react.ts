export type { QueuedMessage } from './hook/options';
export { type UseGenkitChatHelpers, type UseGenkitChatOptions, useGenkitChat } from './react/use-genkit-chat';
