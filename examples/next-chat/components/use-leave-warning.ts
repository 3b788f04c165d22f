import { useEffect } from 'react';
import type { ChatHelpers } from './transport';

/** It outlives a chat's page, since what is unsent waits in this tab until that chat is opened again. */
const chatsWithUnsent = new Set<string>();

function warn(event: BeforeUnloadEvent) {
  if (chatsWithUnsent.size > 0) {
    event.preventDefault();
  }
}

/** Asks before the tab is closed, which would lose what the server does not have yet. */
export function useLeaveWarning({ id, queue, unconfirmed }: ChatHelpers): void {
  const hasUnsent = queue.length + unconfirmed.length > 0;
  useEffect(() => {
    addEventListener('beforeunload', warn);
    chatsWithUnsent[hasUnsent ? 'add' : 'delete'](id);
  }, [id, hasUnsent]);
}
