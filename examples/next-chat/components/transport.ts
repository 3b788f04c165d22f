import { GenkitChatError, GenkitChatTransport } from 'genkit-chat-transport/client';
import type { UseGenkitChatHelpers } from 'genkit-chat-transport/react';
import type { ChatMessage } from '@/server/tools';
import { ROUTE } from '@/shared';

export type ChatHelpers = UseGenkitChatHelpers<ChatMessage>;

export const transport = new GenkitChatTransport<ChatMessage>({
  url: ROUTE,
  reconnect: { maxAttempts: 8 },
});

export function isBusy({ status }: ChatHelpers): boolean {
  return status === 'submitted' || status === 'streaming';
}

/** Why this page can no longer use its chat, if it cannot. */
export function closedBecause({ error }: ChatHelpers): string | undefined {
  const { reason, httpStatus } = error instanceof GenkitChatError ? error : {};
  if (reason === 'deleted') {
    return 'This chat has been deleted.';
  }
  // A provider's errors have such statuses too, but they come in the stream, with no HTTP status.
  if (httpStatus === 403) {
    return 'You no longer have access to this chat.';
  }
  return httpStatus === 401 ? 'This browser is not signed in. Allow cookies, and reload the page.' : undefined;
}

export function contentOf({ parts }: Pick<ChatMessage, 'parts'>) {
  const text = parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
  return { text, files: parts.filter((part) => part.type === 'file') };
}
