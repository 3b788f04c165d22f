import { GenkitChatError, GenkitChatTransport } from 'genkit-chat-transport/client';
import type { UseGenkitChatHelpers } from 'genkit-chat-transport/react';
import type { ChatMessage } from '@/server/tools';
import { needsApproval, ROUTE } from '@/shared';

export type ChatHelpers = UseGenkitChatHelpers<ChatMessage>;

export const transport = new GenkitChatTransport<ChatMessage>({
  url: ROUTE,
  needsApproval,
  reconnect: { maxAttempts: 8 },
});

export function isBusy({ status }: ChatHelpers): boolean {
  return status === 'submitted' || status === 'streaming';
}

/** Going back now would stop the answer, and send the queue to another version of the chat. */
export function isUnderWay(chat: ChatHelpers): boolean {
  return isBusy(chat) || chat.queue.length > 0;
}

export function isDeleted({ error }: ChatHelpers): boolean {
  return error instanceof GenkitChatError && error.reason === 'deleted';
}

export function contentOf({ parts }: Pick<ChatMessage, 'parts'>) {
  const text = parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
  return { text, files: parts.filter((part) => part.type === 'file') };
}
