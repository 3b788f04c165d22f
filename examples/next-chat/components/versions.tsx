import { keepFocus } from './focus';
import { IconButton } from './icon-button';
import type { MessageProps } from './use-chat-for-messages';

/** The arrows of an answer, or of a question whose version has no answer. */
export function Versions({ message, chat }: MessageProps) {
  const version = message.metadata?.genkit?.version;

  function pick(index: number) {
    chat.goBack(message, async () => {
      await chat.switchVersion(message.id, index);
      keepFocus();
    });
  }

  return (
    version && (
      <fieldset className="versions muted" aria-label="Versions" disabled={chat.isUnderWay}>
        <IconButton
          icon="previous"
          label="Previous version"
          disabled={version.index === 0}
          onClick={() => pick(version.index - 1)}
        />
        {version.index + 1} / {version.count}
        <IconButton
          icon="next"
          label="Next version"
          disabled={version.index === version.count - 1}
          onClick={() => pick(version.index + 1)}
        />
      </fieldset>
    )
  );
}
