import { type SyntheticEvent, useState } from 'react';
import { Attachment } from './attachment';
import { keepFocus } from './focus';
import { IconButton } from './icon-button';
import { TextBox } from './text-box';
import { contentOf } from './transport';
import type { MessageProps } from './use-chat-for-messages';
import { Versions } from './versions';

function focusAtEnd(box: HTMLTextAreaElement | null) {
  box?.focus();
  box?.setSelectionRange(box.value.length, box.value.length);
}

export function Question({ message, chat }: MessageProps) {
  const [edited, setEdited] = useState<string>();
  const { text, files } = contentOf(message);
  const { isFromServer, genkit: { refused } = {} } = message.metadata ?? {};
  if (isFromServer) {
    return <p className="from-server muted">{text}</p>;
  }

  function close() {
    setEdited(undefined);
    keepFocus();
  }

  function save(event: SyntheticEvent) {
    event.preventDefault();
    if (!edited?.trim() || chat.isUnderWay) {
      return;
    }
    chat.goBack(message, () => {
      chat.onEdit(edited.trim());
      void chat.sendMessage({ text: edited.trim(), files, messageId: message.id });
      close();
    });
  }

  return (
    <article className="question" aria-label="You" data-refused={refused}>
      {files.map((file, index) => (
        <Attachment key={index} file={file} />
      ))}
      {edited === undefined ? (
        <div className="question-row">
          <IconButton icon="edit" label="Edit" disabled={chat.isUnderWay} onClick={() => setEdited(text)} />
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
            <button type="submit" className="primary" disabled={chat.isUnderWay}>
              Save
            </button>
          </div>
        </form>
      )}
      <Versions message={message} chat={chat} />
      {!refused && chat.unconfirmed.includes(message.id) && <small className="unsent muted">Not sent yet</small>}
      {refused && (
        <small className="problem">
          The assistant did not get {refused === 'files' ? 'these files' : 'this message'}.
        </small>
      )}
    </article>
  );
}
