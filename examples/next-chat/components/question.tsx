import { type SyntheticEvent, useState } from 'react';
import type { ChatMessage } from '@/server/tools';
import { Attachment } from './attachment';
import { keepFocus } from './focus';
import type { GoBack } from './going-back';
import { IconButton } from './icon-button';
import { TextBox } from './text-box';
import type { ChatHelpers } from './transport';

export interface MessageProps {
  message: ChatMessage;
  chat: ChatHelpers;
  goBack: GoBack;
}

function focusAtEnd(box: HTMLTextAreaElement | null) {
  box?.focus();
  box?.setSelectionRange(box.value.length, box.value.length);
}

export function Question({ message, chat, goBack }: MessageProps) {
  const [edited, setEdited] = useState<string>();
  const text = message.parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
  const files = message.parts.filter((part) => part.type === 'file');

  function close() {
    setEdited(undefined);
    keepFocus();
  }

  function save(event: SyntheticEvent) {
    event.preventDefault();
    if (!edited?.trim()) {
      return;
    }
    goBack(message, () => {
      void chat.sendMessage({ text: edited.trim(), files, messageId: message.id });
      close();
    });
  }

  return (
    <article className="question" aria-label="You">
      {files.map((file) => (
        <Attachment key={file.url} file={file} />
      ))}
      {edited === undefined ? (
        <div className="question-row">
          <IconButton icon="edit" label="Edit" onClick={() => setEdited(text)} />
          {text && <p className="bubble">{text}</p>}
        </div>
      ) : (
        <form className="editor" onSubmit={save}>
          <TextBox
            ref={focusAtEnd}
            aria-label="Edit your message"
            value={edited}
            onChange={(event) => setEdited(event.target.value)}
            onKeyDown={({ key }) => key === 'Escape' && close()}
          />
          <div className="actions">
            <button type="button" onClick={close}>
              Cancel
            </button>
            <button type="submit" className="primary">
              Save
            </button>
          </div>
        </form>
      )}
    </article>
  );
}
