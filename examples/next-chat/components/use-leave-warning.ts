import { useEffect } from 'react';
import type { ChatHelpers } from './transport';
import { useKeptText } from './use-kept-text';

/** What is unsent waits in this tab until its chat is opened again, so a mark outlives that page and a reload. */
const MARK = 'unsent:';

function warn(event: BeforeUnloadEvent) {
  if (Object.entries(sessionStorage).some(([key, value]) => key.startsWith(MARK) && value)) {
    event.preventDefault();
  }
}

export function forgetUnsent(chatId: string): void {
  sessionStorage.removeItem(MARK + chatId);
}

/** Asks before the tab is closed, which would lose what the server does not have yet. */
export function useLeaveWarning({ id, queue, unconfirmed }: ChatHelpers): void {
  const [, setMark] = useKeptText(MARK + id);
  const hasUnsent = queue.length + unconfirmed.length > 0;
  useEffect(() => {
    addEventListener('beforeunload', warn);
    setMark(hasUnsent ? 'yes' : '');
  }, [setMark, hasUnsent]);
}
