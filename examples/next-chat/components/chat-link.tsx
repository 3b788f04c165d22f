import type { ChatSummary } from 'genkit-chat-transport/client';
import Link from 'next/link';
import { useRef, useState } from 'react';
import { flushSync } from 'react-dom';
import { Confirm } from './confirm';
import { keepFocus } from './focus';
import { IconButton } from './icon-button';
import { transport } from './transport';

interface Props {
  chat: ChatSummary;
  isOpen: boolean;
  onChange(request: Promise<void>): Promise<boolean>;
  onFollow(): void;
}

function selectAll(input: HTMLInputElement | null) {
  input?.focus();
  input?.select();
}

/** One chat in the sidebar, with rename and delete. */
export function ChatLink({ chat: { id, title }, isOpen, onChange, onFollow }: Props) {
  const [mode, setMode] = useState<'link' | 'renaming' | 'deleting'>('link');
  const link = useRef<HTMLAnchorElement>(null);

  function backToLink() {
    flushSync(() => setMode('link'));
    link.current?.focus();
  }

  function rename(form: HTMLFormElement) {
    const name = String(new FormData(form).get('title')).trim();
    if (name && name !== title) {
      void onChange(transport.renameChat(id, name));
    }
    backToLink();
  }

  async function remove(isConfirmed: boolean) {
    setMode('link');
    if (!isConfirmed || !(await onChange(transport.deleteChat(id)))) {
      return;
    }
    if (isOpen) {
      location.assign('/');
    } else {
      keepFocus();
    }
  }

  if (mode === 'renaming') {
    return (
      <li>
        <form
          onSubmit={(event) => {
            event.preventDefault();
            rename(event.currentTarget);
          }}
        >
          <input
            ref={selectAll}
            name="title"
            aria-label="Title"
            defaultValue={title}
            maxLength={200}
            onBlur={() => setMode('link')}
            onKeyDown={({ key }) => key === 'Escape' && backToLink()}
          />
        </form>
      </li>
    );
  }
  return (
    <li>
      <Link
        ref={link}
        href={`/chat/${id}`}
        prefetch={false}
        aria-current={isOpen ? 'page' : undefined}
        onClick={onFollow}
      >
        {title}
      </Link>
      <IconButton icon="edit" label={`Rename ${title}`} onClick={() => setMode('renaming')} />
      <IconButton icon="delete" label={`Delete ${title}`} onClick={() => setMode('deleting')} />
      {mode === 'deleting' && (
        <Confirm title="Delete this chat?" action="Delete" onClose={remove}>
          “{title}” and all of its versions will be gone for good.
        </Confirm>
      )}
    </li>
  );
}
