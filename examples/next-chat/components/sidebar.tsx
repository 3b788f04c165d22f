'use client';
import { useParams } from 'next/navigation';
import { useRef, useState } from 'react';
import { ChatLink } from './chat-link';
import { IconButton } from './icon-button';
import { sentenceFor } from './sentence';
import { useChatList } from './transport';

/** On a wide screen it is always there. On a phone it is a popover, which Escape or a tap beside it closes. */
export function Sidebar() {
  const { id } = useParams<{ id?: string }>();
  const { data: pages, error: loadError, size, setSize, mutate } = useChatList();
  const [changeError, setChangeError] = useState<Error>();
  const panel = useRef<HTMLElement>(null);
  const chats = pages?.flatMap((page) => page.chats);
  const error: Error | undefined = changeError ?? (chats ? undefined : loadError);

  /** Gives whether the change went through. */
  async function change(request: Promise<void>): Promise<boolean> {
    const failure = await request.then(
      () => undefined,
      (reason: Error) => reason,
    );
    setChangeError(failure);
    await mutate();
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
        {error && (
          <p className="problem" role="alert">
            {sentenceFor(error.message)}
          </p>
        )}
        {chats?.length === 0 && <p className="muted">Your chats will be listed here.</p>}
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
