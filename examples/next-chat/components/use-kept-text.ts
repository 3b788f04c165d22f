import { useCallback, useEffect, useState } from 'react';

/** Text that is kept through a reload, for as long as the tab is open. */
export function useKeptText(key: string): [text: string, setText: (text: string) => void] {
  const [text, setText] = useState('');
  useEffect(() => setText(sessionStorage.getItem(key) ?? ''), [key]);
  const keep = useCallback(
    (typed: string) => {
      setText(typed);
      try {
        sessionStorage.setItem(key, typed);
      } catch {
        // A full storage costs only the text's survival.
      }
    },
    [key],
  );
  return [text, keep];
}
