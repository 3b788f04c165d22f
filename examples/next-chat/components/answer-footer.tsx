import { keepFocus } from './focus';
import type { MessageProps } from './going-back';
import { IconButton } from './icon-button';
import { isUnderWay } from './transport';
import { Versions } from './versions';

export function AnswerFooter({ message, chat, goBack }: MessageProps) {
  const { usage, stopped, error, compacted } = message.metadata?.genkit ?? {};

  function regenerate() {
    void chat.regenerate({ messageId: message.id });
    keepFocus();
  }

  return (
    <footer className="answer-footer muted">
      <IconButton
        icon="regenerate"
        label="Regenerate"
        disabled={isUnderWay(chat)}
        onClick={() => goBack(message, regenerate)}
      />
      <Versions message={message} chat={chat} goBack={goBack} />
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
