import { keepFocus } from './focus';
import { IconButton } from './icon-button';
import type { MessageProps } from './question';
import { isUnderWay } from './transport';

export function AnswerFooter({ message, chat, goBack }: MessageProps) {
  const { version, usage, stopped, error, compacted } = message.metadata?.genkit ?? {};

  function regenerate() {
    void chat.regenerate({ messageId: message.id });
    keepFocus();
  }

  function pick(index: number) {
    goBack(message, async () => {
      await chat.switchVersion(message.id, index);
      keepFocus();
    });
  }

  return (
    <footer className="answer-footer muted">
      <IconButton
        icon="regenerate"
        label="Regenerate"
        disabled={isUnderWay(chat)}
        onClick={() => goBack(message, regenerate)}
      />
      {version && (
        <fieldset className="versions" aria-label="Versions" disabled={isUnderWay(chat)}>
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
      )}
      {stopped && <span className="badge">Stopped</span>}
      {error && <span className="badge failed">Failed</span>}
      {compacted && <span className="badge">Earlier messages summarised</span>}
      {usage?.totalTokens !== undefined && (
        <small title={`${usage.inputTokens} in, ${usage.outputTokens} out`}>
          {usage.totalTokens.toLocaleString('en')} tokens
        </small>
      )}
    </footer>
  );
}
