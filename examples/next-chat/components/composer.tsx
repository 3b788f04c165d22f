import { convertFileListToFileUIParts, type FileUIPart } from 'ai';
import { type ChangeEvent, type SyntheticEvent, useRef, useState } from 'react';
import { keepFocus, MESSAGE_BOX_ID } from './focus';
import { IconButton } from './icon-button';
import { TextBox } from './text-box';
import { useDraft } from './use-draft';

const MAX_FILE_MEGABYTES = 4;

interface Props {
  chatId: string;
  isBusy: boolean;
  onSend(message: { text: string; files: FileUIPart[] }): void;
  onStop(): unknown;
}

export function Composer({ chatId, isBusy, onSend, onStop }: Props) {
  const [text, setText] = useDraft(chatId);
  const [files, setFiles] = useState<FileUIPart[]>([]);
  const [isTooLarge, setIsTooLarge] = useState(false);
  const picker = useRef<HTMLInputElement>(null);
  const isEmpty = !text.trim() && files.length === 0;

  function submit(event: SyntheticEvent) {
    event.preventDefault();
    if (isEmpty) {
      return;
    }
    onSend({ text: text.trim(), files });
    setText('');
    setFiles([]);
    setIsTooLarge(false);
  }

  async function attach({ currentTarget: input }: ChangeEvent<HTMLInputElement>) {
    const hasLargeFile = [...(input.files ?? [])].some(({ size }) => size > MAX_FILE_MEGABYTES * 1e6);
    setIsTooLarge(hasLargeFile);
    const added = hasLargeFile ? [] : await convertFileListToFileUIParts(input.files ?? undefined);
    setFiles((earlier) => [...earlier.filter(({ url }) => !added.some((file) => file.url === url)), ...added]);
    input.value = '';
  }

  return (
    <form className="composer" onSubmit={submit}>
      {isTooLarge && (
        <p className="problem" role="alert">
          A file can be at most {MAX_FILE_MEGABYTES} MB.
        </p>
      )}
      {files.length > 0 && (
        <ul className="chips" aria-label="Attachments">
          {files.map((file) => (
            <li className="chip" key={file.url}>
              <span>{file.filename}</span>
              <IconButton
                icon="close"
                label={`Remove ${file.filename}`}
                onClick={() => {
                  setFiles(files.filter((other) => other !== file));
                  keepFocus();
                }}
              />
            </li>
          ))}
        </ul>
      )}
      <div className="composer-row">
        <input ref={picker} type="file" multiple hidden onChange={attach} />
        <IconButton icon="attach" label="Attach a file" onClick={() => picker.current?.click()} />
        <TextBox
          id={MESSAGE_BOX_ID}
          aria-label="Message"
          placeholder="Message"
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
        {/* Stop has a place of its own, so that the second click of a double click on Send cannot hit it. */}
        {isBusy && (
          <IconButton
            icon="stop"
            label="Stop"
            className="outlined"
            onClick={() => {
              onStop();
              keepFocus();
            }}
          />
        )}
        <IconButton icon="send" label="Send" type="submit" className="primary" aria-disabled={isEmpty} />
      </div>
    </form>
  );
}
