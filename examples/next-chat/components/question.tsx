import { useState } from 'react';
import type { ChatMessage } from '@/server/tools';
import { TextBox } from './text-box';
import type { AgentChat } from './use-agent-chat';

export function Question({ message, chat }: { message: ChatMessage; chat: AgentChat }) {
  const text = message.parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
  const [draft, setDraft] = useState<string>();
  const close = () => setDraft(undefined);

  if (draft === undefined) {
    return (
      <article className="question" aria-label="You">
        <p>{text}</p>
        <button type="button" className="quiet" disabled={chat.isBusy} onClick={() => setDraft(text)}>
          Edit
        </button>
      </article>
    );
  }
  return (
    <form
      className="composer editor"
      onSubmit={(event) => {
        event.preventDefault();
        if (chat.isBusy || !draft.trim()) {
          return;
        }
        void chat.sendMessage({ text: draft, messageId: message.id });
        close();
      }}
    >
      <TextBox
        aria-label="Edited message"
        value={draft}
        onChange={(event) => setDraft(event.target.value)}
        onEscape={close}
      />
      <button type="button" onClick={close}>
        Cancel
      </button>
      <button type="submit" className="primary">
        Save
      </button>
    </form>
  );
}
