import { keepFocus } from './focus';
import { IconButton } from './icon-button';
import type { ChatHelpers } from './transport';
import type { Content } from './use-draft';

interface Props {
  chat: ChatHelpers;
  onTakeBack(messageId: string, content: Content): void;
}

export function Queue({ chat, onTakeBack }: Props) {
  if (chat.queue.length === 0) {
    return null;
  }
  return (
    <ul className="queue" aria-label="Queued messages">
      {chat.queue.map(({ id, message }) => {
        const content = {
          text: ('text' in message && message.text) || '',
          files: Array.isArray(message.files) ? message.files : [],
        };
        const text = content.text || 'A file';
        return (
          <li key={id}>
            <small className="muted">Queued</small>
            <span>{text}</span>
            <IconButton
              icon="close"
              label={`Take back: ${text}`}
              onClick={() => {
                onTakeBack(id, content);
                keepFocus();
              }}
            />
          </li>
        );
      })}
    </ul>
  );
}
