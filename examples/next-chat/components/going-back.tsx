import { useCallback, useEffect, useRef, useState } from 'react';
import type { ChatMessage } from '@/server/tools';
import { phaseOf } from './cards/phase';
import { Confirm } from './confirm';
import { keepFocus } from './focus';

/** Runs an action that takes this message and all after it off the screen. */
export type GoBack = (message: ChatMessage, action: () => unknown) => void;

/** Going back rewinds the chat and not the bank, so it asks first if a transfer may have been sent since. */
export function useGoingBack(messages: ChatMessage[]) {
  const [pending, setPending] = useState<{ action(): unknown; isSent: boolean }>();
  const latest = useRef(messages);
  useEffect(() => {
    latest.current = messages;
  });

  const goBack = useCallback<GoBack>((message, action) => {
    const approved = latest.current
      .slice(latest.current.findIndex(({ id }) => id === message.id))
      .flatMap(({ parts }) => parts)
      .flatMap((part) => (part.type === 'tool-transferMoney' && part.approval?.approved ? phaseOf(part, false) : []));
    if (approved.some((phase) => phase !== 'not-run')) {
      setPending({ action, isSent: approved.includes('done') });
    } else {
      action();
    }
  }, []);

  function close(isConfirmed: boolean) {
    setPending(undefined);
    if (isConfirmed) {
      pending?.action();
      keepFocus();
    }
  }

  const dialog = pending && (
    <Confirm title="Go back past a transfer?" action="Go back" onClose={close}>
      {pending.isSent
        ? 'The money stays sent, and its receipt moves to another version of this chat.'
        : 'You approved a transfer that has no receipt. If the money was sent, going back does not undo that.'}{' '}
      The assistant will not remember it, so it may offer to pay again.
    </Confirm>
  );
  return { goBack, dialog };
}
