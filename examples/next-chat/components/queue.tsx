import { keepFocus } from './focus';
import { IconButton } from './icon-button';
import type { ChatHelpers } from './transport';

export function Queue({ chat }: { chat: ChatHelpers }) {
  if (chat.queue.length === 0) {
    return null;
  }
  return (
    <ul className="queue" aria-label="Queued messages">
      {chat.queue.map(({ id, message }) => {
        const text = ('text' in message && message.text) || 'A file';
        return (
          <li key={id}>
            <small className="muted">Queued</small>
            <span>{text}</span>
            <IconButton
              icon="close"
              label={`Take back: ${text}`}
              onClick={() => {
                chat.unqueue(id);
                keepFocus();
              }}
            />
          </li>
        );
      })}
    </ul>
  );
}
