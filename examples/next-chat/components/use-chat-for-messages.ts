import { useMemo } from 'react';
import type { ChatMessage } from '@/server/tools';
import type { GoBack } from './going-back';
import { type ChatHelpers, isBusy } from './transport';

interface OwnActions {
  goBack: GoBack;
  onEdit(text: string): void;
}

/** What a message needs of its chat. It stays the same object while words stream in or the user types. */
export function useChatForMessages(chat: ChatHelpers, { goBack, onEdit }: OwnActions) {
  const { id, sendMessage, regenerate, switchVersion, addToolOutput, addToolApprovalResponse, unconfirmed } = chat;
  const answeringId = isBusy(chat) ? chat.messages.at(-1)?.id : undefined;
  // Going back now would stop the answer, and send the queue to another version of the chat.
  const isUnderWay = isBusy(chat) || chat.queue.length > 0;
  const isReadOnly = chat.info?.access === 'read';
  return useMemo(
    () => ({
      ...{ id, sendMessage, regenerate, switchVersion, addToolOutput, addToolApprovalResponse },
      ...{ goBack, onEdit, unconfirmed, answeringId, isUnderWay, isReadOnly },
    }),
    [
      id,
      sendMessage,
      regenerate,
      switchVersion,
      addToolOutput,
      addToolApprovalResponse,
      goBack,
      onEdit,
      unconfirmed,
      answeringId,
      isUnderWay,
      isReadOnly,
    ],
  );
}

export interface MessageProps {
  message: ChatMessage;
  chat: ReturnType<typeof useChatForMessages>;
}
