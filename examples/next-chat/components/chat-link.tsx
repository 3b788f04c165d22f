import type { ChatSummary } from 'genkit-chat-transport/client';
import Link, { useLinkStatus } from 'next/link';
import { type KeyboardEvent, useLayoutEffect, useRef, useState } from 'react';
import { flushSync } from 'react-dom';
import { setShared } from '@/server/actions';
import { Confirm } from './confirm';
import { keepFocus } from './focus';
import { IconButton } from './icon-button';
import { Status } from './status';
import { transport } from './transport';
import { forgetUnsent } from './use-leave-warning';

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

/** One chat in the sidebar, with rename, share and delete. */
export function ChatLink({ chat: { id, title, status, metadata }, isOpen, onChange, onFollow }: Props) {
  const [mode, setMode] = useState<'link' | 'renaming' | 'sharing' | 'deleting'>('link');
  const link = useRef<HTMLAnchorElement>(null);

  const isShared = metadata?.isShared === true;

  /** The box loses the focus on its way out, and that saves its text. */
  function backToLink(box: HTMLInputElement) {
    flushSync(() => box.blur());
    link.current?.focus();
  }

  function rename({ value }: HTMLInputElement) {
    if (value.trim() && value.trim() !== title) {
      void onChange(transport.renameChat(id, value));
    }
    setMode('link');
  }

  function onKeyDown(event: KeyboardEvent<HTMLInputElement>) {
    const { key, currentTarget: box } = event;
    if (key === 'Escape') {
      box.value = title;
    }
    if (key === 'Escape' || (key === 'Enter' && !event.nativeEvent.isComposing)) {
      event.preventDefault();
      backToLink(box);
    }
  }

  function share(isConfirmed: boolean) {
    setMode('link');
    if (isConfirmed) {
      void onChange(setShared(id, !isShared));
    }
  }

  async function remove(isConfirmed: boolean) {
    setMode('link');
    if (!isConfirmed || !(await onChange(transport.deleteChat(id)))) {
      return;
    }
    forgetUnsent(id);
    if (isOpen) {
      location.assign('/');
    } else {
      keepFocus();
    }
  }

  if (mode === 'renaming') {
    return (
      <li>
        <input
          ref={selectAll}
          aria-label="Title"
          defaultValue={title}
          maxLength={200}
          onBlur={(event) => rename(event.currentTarget)}
          onKeyDown={onKeyDown}
        />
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
        <WhileOpening />
      </Link>
      <Status status={status} />
      <IconButton icon="edit" label={`Rename ${title}`} onClick={() => setMode('renaming')} />
      <IconButton
        icon="share"
        label={`Share ${title}`}
        className={isShared ? 'is-on' : ''}
        onClick={() => setMode('sharing')}
      />
      <IconButton icon="delete" label={`Delete ${title}`} onClick={() => setMode('deleting')} />
      {mode === 'sharing' && (
        <Confirm
          title={isShared ? 'This chat is shared' : 'Share this chat?'}
          action={isShared ? 'Stop sharing' : 'Share'}
          onClose={share}
        >
          Anyone with this link {isShared ? 'can' : 'will be able to'} read the chat and its files, and all that is
          added later.
          <ShareLink url={`${location.origin}/chat/${id}`} />
        </Confirm>
      )}
      {mode === 'deleting' && (
        <Confirm title="Delete this chat?" action="Delete" onClose={remove}>
          “{title}” and all of its versions will be gone for good.
        </Confirm>
      )}
    </li>
  );
}

/** The style sheet hides the open chat while this one is on its way, so that nothing is typed into the wrong one. */
function WhileOpening() {
  const { pending } = useLinkStatus();
  // A `:has()` on the body would have the browser style the whole chat again for each key.
  useLayoutEffect(() => {
    if (pending) {
      document.body.classList.add('is-opening');
      return () => document.body.classList.remove('is-opening');
    }
  }, [pending]);
  return null;
}

function ShareLink({ url }: { url: string }) {
  const [label, setLabel] = useState('Copy');
  const copy = async () => navigator.clipboard.writeText(url);
  return (
    <span className="actions share-link">
      <input readOnly aria-label="Link" value={url} onFocus={(event) => event.target.select()} />
      <button
        type="button"
        onClick={() =>
          copy().then(
            () => setLabel('Copied'),
            () => setLabel('Copy it by hand'),
          )
        }
      >
        {label}
      </button>
    </span>
  );
}
