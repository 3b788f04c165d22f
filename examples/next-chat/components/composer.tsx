import { convertFileListToFileUIParts } from 'ai';
import { type ChangeEvent, type SyntheticEvent, useRef, useState } from 'react';
import { FileChip } from './attachment';
import { Controls } from './controls';
import { checkFiles } from './file-limits';
import { keepFocus, MESSAGE_BOX_ID } from './focus';
import { IconButton } from './icon-button';
import { TextBox } from './text-box';
import type { Content, Draft } from './use-draft';

interface Props {
  draft: Draft;
  isBusy: boolean;
  onSend(message: Content, steer: boolean): void;
  onStop(): unknown;
}

export function Composer({ draft, isBusy, onSend, onStop }: Props) {
  const { text, files } = draft;
  const [problems, setProblems] = useState<string[]>([]);
  const picker = useRef<HTMLInputElement>(null);
  const isEmpty = !text.trim() && files.length === 0;

  function submit(event: SyntheticEvent, steer = false) {
    event.preventDefault();
    if (isEmpty) {
      return;
    }
    onSend({ text: text.trim(), files }, steer);
    draft.setText('');
    draft.setFiles([]);
    setProblems([]);
  }

  async function attach({ currentTarget: input }: ChangeEvent<HTMLInputElement>) {
    const checked = checkFiles([...(input.files ?? [])], files);
    const accepted = new DataTransfer();
    for (const file of checked.accepted) {
      accepted.items.add(file);
    }
    input.value = '';
    setProblems(checked.problems);
    draft.addFiles(await convertFileListToFileUIParts(accepted.files));
  }

  return (
    <form className="composer" onSubmit={submit}>
      {problems.map((problem) => (
        <p className="problem" role="alert" key={problem}>
          {problem}
        </p>
      ))}
      {files.length > 0 && (
        // The key gives the next file a new button, which a double click on Remove then passes over.
        <ul key={files.length} className="chips" aria-label="Attachments">
          {files.map((file, index) => (
            <li key={index}>
              <FileChip file={file}>
                <IconButton
                  icon="close"
                  label={`Remove ${file.filename}`}
                  onClick={() => {
                    draft.setFiles(files.filter((other) => other !== file));
                    keepFocus();
                  }}
                />
              </FileChip>
            </li>
          ))}
        </ul>
      )}
      <div className="composer-row">
        <Controls>
          <input ref={picker} type="file" multiple hidden onChange={attach} />
          <IconButton icon="attach" label="Attach a file" onClick={() => picker.current?.click()} />
        </Controls>
        <TextBox
          id={MESSAGE_BOX_ID}
          aria-label="Message"
          placeholder="Message"
          value={text}
          onChange={(event) => draft.setText(event.target.value)}
        />
        <Controls>
          {isBusy && !isEmpty && (
            <button
              type="button"
              title="Send it once the current step has ended"
              onClick={(event) => {
                submit(event, true);
                keepFocus();
              }}
            >
              Steer
            </button>
          )}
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
        </Controls>
      </div>
    </form>
  );
}
