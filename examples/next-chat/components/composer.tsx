import { useState } from 'react';
import { TextBox } from './text-box';

export function Composer({
  isBusy,
  onSend,
  onStop,
}: {
  isBusy: boolean;
  onSend: (text: string) => void;
  onStop: () => void;
}) {
  const [text, setText] = useState('');
  return (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault();
        if (isBusy || !text.trim()) {
          return;
        }
        onSend(text);
        setText('');
      }}
    >
      <TextBox
        aria-label="Message"
        placeholder="Type a message"
        value={text}
        onChange={(event) => setText(event.target.value)}
        onEscape={onStop}
      />
      {isBusy ? (
        <button key="stop" type="button" onClick={onStop}>
          Stop
        </button>
      ) : (
        <button key="send" type="submit" className="primary" disabled={!text.trim()}>
          Send
        </button>
      )}
    </form>
  );
}
