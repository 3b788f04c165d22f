import { GenkitChatTransport } from 'genkit-chat-transport/client';
import type { UseGenkitChatHelpers } from 'genkit-chat-transport/react';
import useSWRInfinite from 'swr/infinite';
import type { ChatMessage } from '@/server/tools';
import { needsApproval } from '@/shared';

export type ChatHelpers = UseGenkitChatHelpers<ChatMessage>;

export const transport = new GenkitChatTransport<ChatMessage>({
  url: '/api/chat',
  needsApproval,
  reconnect: { maxAttempts: 8 },
});

/** The visitor's chats, a page at a time. */
export function useChatList() {
  return useSWRInfinite(
    (index, previous) => (index === 0 || previous?.nextCursor ? { cursor: previous?.nextCursor, limit: 30 } : null),
    (page) => transport.listChats(page),
    { revalidateAll: true },
  );
}

export function isBusy({ status }: ChatHelpers): boolean {
  return status === 'submitted' || status === 'streaming';
}
