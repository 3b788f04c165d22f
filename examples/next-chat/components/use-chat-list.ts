import type { ChatList } from 'genkit-chat-transport/client';
import { useEffect } from 'react';
import useSWRInfinite from 'swr/infinite';
import { transport } from './transport';

const CHANNEL = 'chat-list';

/** Nothing announces the end of a turn in a chat that is not open. */
const refreshInterval = (pages: ChatList[] = []) =>
  pages.some(({ chats }) => chats.some(({ status }) => status === 'running')) ? 2000 : 0;

/** The visitor's chats, a page at a time. Other devices' changes arrive at the next focus. */
export function useChatList(search: string) {
  const list = useSWRInfinite(
    (index, previous) =>
      index === 0 || previous?.nextCursor
        ? { cursor: previous?.nextCursor, limit: 30, search: search || undefined }
        : null,
    (page) => transport.listChats(page),
    { revalidateAll: true, keepPreviousData: true, refreshInterval },
  );
  const { mutate } = list;
  useEffect(() => {
    const channel = new BroadcastChannel(CHANNEL);
    channel.onmessage = () => mutate();
    return () => channel.close();
  }, [mutate]);
  return list;
}

/** Reloads the list in every window of this browser. */
export function refreshChatLists(): void {
  const channel = new BroadcastChannel(CHANNEL);
  channel.postMessage(null);
  channel.close();
}
