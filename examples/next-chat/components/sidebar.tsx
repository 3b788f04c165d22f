'use client';
import { useParams } from 'next/navigation';
import { useEffect, useRef, useState } from 'react';
import { ChatLink } from './chat-link';
import { Controls } from './controls';
import { IconButton } from './icon-button';
import { sentenceFor } from './sentence';
import { refreshChatLists, useChatList } from './use-chat-list';

const ERROR_SHOWN_MS = 8000;

/** On a wide screen it is always there. On a phone it is a popover, which Escape or a tap beside it closes. */
export function Sidebar() {
  const { id } = useParams<{ id?: string }>();
  const [search, setSearch] = useState('');
  const { data: pages, error: loadError, size, setSize } = useChatList(search.trim());
  const [changeError, setChangeError] = useState<Error>();
  const panel = useRef<HTMLElement>(null);
  const chats = pages?.flatMap((page) => page.chats);
  const error: Error | undefined = changeError ?? (chats && !search ? undefined : loadError);

  useEffect(() => {
    const timer = changeError && setTimeout(() => setChangeError(undefined), ERROR_SHOWN_MS);
    return () => clearTimeout(timer);
  }, [changeError]);

  /** Gives whether the change went through. */
  async function change(request: Promise<void>): Promise<boolean> {
    const failure = await request.then(
      () => undefined,
      (reason: Error) => reason,
    );
    setChangeError(failure);
    refreshChatLists();
    return !failure;
  }

  return (
    <>
      <header className="top-bar">
        <IconButton icon="menu" label="Chats" popoverTarget="sidebar" />
        <strong>Genkit chat</strong>
      </header>
      <nav className="sidebar" id="sidebar" popover="auto" aria-label="Chats" ref={panel}>
        <div className="sidebar-head">
          <strong>Genkit chat</strong>
          <IconButton icon="close" label="Close the chats" popoverTarget="sidebar" popoverTargetAction="hide" />
        </div>
        <a className="button" href="/">
          New chat
        </a>
        <Controls>
          <input
            type="search"
            aria-label="Search chats"
            placeholder="Search"
            maxLength={200}
            value={search}
            onChange={(event) => setSearch(event.target.value)}
          />
        </Controls>
        {error && (
          <p className="problem" role="alert">
            {changeError && 'That may not have been saved. '}
            {sentenceFor(error.message)}
          </p>
        )}
        {chats?.length === 0 && (
          <p className="muted">{search ? 'No chat has that in its title.' : 'Your chats will be listed here.'}</p>
        )}
        <ul>
          {chats?.map((chat) => (
            <ChatLink
              key={chat.id}
              chat={chat}
              isOpen={chat.id === id}
              onChange={change}
              onFollow={() => panel.current?.hidePopover()}
            />
          ))}
        </ul>
        {pages?.at(-1)?.nextCursor && (
          <button type="button" onClick={() => setSize(size + 1)}>
            Show more
          </button>
        )}
      </nav>
    </>
  );
}
