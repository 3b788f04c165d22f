import { keepFocus } from './focus';
import { IconButton } from './icon-button';
import { type ChatHelpers, isBusy } from './transport';
import type { Content } from './use-draft';

interface Props {
  chat: ChatHelpers;
  onTakeBack(messageId: string, content: Content): void;
}

export function Queue({ chat, onTakeBack }: Props) {
  if (chat.queue.length === 0) {
    return null;
  }
  const isBehindCard = !isBusy(chat) && chat.messages.at(-1)?.metadata?.genkit?.open?.length;
  const why = (isBehindCard && 'Waits for the card above') || (chat.error ? 'Waits for Retry' : 'Queued');
  return (
    <ul className="queue" aria-label="Queued messages">
      {chat.queue.map(({ id, message, steers }) => {
        const content = {
          text: ('text' in message && message.text) || '',
          files: Array.isArray(message.files) ? message.files : [],
        };
        const text = content.text || 'A file';
        return (
          <li key={id}>
            <small className="muted">{steers && isBusy(chat) ? 'After this step' : why}</small>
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
