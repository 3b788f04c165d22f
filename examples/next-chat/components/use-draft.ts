import { useEffect, useState } from 'react';

/** Text that is kept through a reload, for as long as the tab is open. */
export function useDraft(chatId: string): [text: string, setText: (text: string) => void] {
  const key = `draft:${chatId}`;
  const [text, setText] = useState('');
  useEffect(() => setText((typed) => typed || (sessionStorage.getItem(key) ?? '')), [key]);

  function keep(typed: string) {
    setText(typed);
    try {
      sessionStorage.setItem(key, typed);
    } catch {
      // A full storage costs only the draft's survival.
    }
  }
  return [text, keep];
}
