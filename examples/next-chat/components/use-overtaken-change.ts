import { GenkitChatError } from 'genkit-chat-transport/client';
import { useState } from 'react';
import type { Draft } from './use-draft';
import { useKeptText } from './use-kept-text';

/** The server refuses an edit or a regenerate that would hide a turn from elsewhere. An edit's text must not be lost then. */
export function useOvertakenChange(chatId: string, draft: Draft) {
  const [edited, setEdited] = useKeptText(`edited:${chatId}`);
  const [notice, setNotice] = useState<string>();

  function onError(error: Error) {
    if (error instanceof GenkitChatError && error.reason === 'behind') {
      draft.putBack({ text: edited, files: [] });
      setNotice(`The chat had moved on, so your change was not made.${edited && ' Your text is in the message box.'}`);
      setEdited('');
    }
  }

  function onFinish({ isError }: { isError: boolean }) {
    if (!isError) {
      setEdited('');
      setNotice(undefined);
    }
  }
  const forgetEdit = (text: string) => text === edited && setEdited('');
  return { notice, noteEdit: setEdited, forgetEdit, callbacks: { onError, onFinish } };
}
