import { useState } from 'react';
import type { ChatMessage } from '@/server/tools';
import { Confirm } from './confirm';
import { keepFocus } from './focus';
import type { ChatHelpers } from './transport';

/** Runs an action that takes this message and all after it off the screen. */
export type GoBack = (message: ChatMessage, action: () => unknown) => void;

export interface MessageProps {
  message: ChatMessage;
  chat: ChatHelpers;
  goBack: GoBack;
}

/** Going back rewinds the chat and not the bank, so it asks first if a transfer may have been sent since. */
export function useGoingBack(messages: ChatMessage[]) {
  const [pending, setPending] = useState<{ action(): unknown }>();

  const goBack: GoBack = (message, action) => {
    const hidden = messages.slice(messages.findIndex(({ id }) => id === message.id));
    if (hidden.flatMap(({ parts }) => parts).some(mayHaveSentMoney)) {
      setPending({ action });
    } else {
      action();
    }
  };

  function close(isConfirmed: boolean) {
    setPending(undefined);
    if (isConfirmed) {
      pending?.action();
      keepFocus();
    }
  }

  const dialog = pending && (
    <Confirm title="Go back past a transfer?" action="Go back" onClose={close}>
      The money stays sent. Its receipt moves to another version of this chat, and the assistant will not remember it,
      so it may offer to pay again.
    </Confirm>
  );
  return { goBack, dialog };
}

function mayHaveSentMoney(part: ChatMessage['parts'][number]): boolean {
  return part.type === 'tool-transferMoney' && (part.state === 'output-available' || part.approval?.approved === true);
}
