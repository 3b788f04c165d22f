import { useRouter } from 'next/navigation';
import { useActionState } from 'react';
import { forkChat } from '@/server/actions';
import { keepFocus } from './focus';
import { IconButton } from './icon-button';
import type { MessageProps } from './use-chat-for-messages';
import { Versions } from './versions';

export function AnswerFooter({ message, chat }: MessageProps) {
  const { usage, stopped, steered, error, compacted } = message.metadata?.genkit ?? {};
  const router = useRouter();
  const [forkProblem, fork, isForking] = useActionState(
    () =>
      forkChat(chat.id, message.id).then(
        (id) => void router.push(`/chat/${id}`),
        () => 'That could not be forked. It needs a finished answer, and a connection.',
      ),
    undefined,
  );

  function regenerate() {
    void chat.regenerate({ messageId: message.id });
    keepFocus();
  }

  return (
    <footer className="answer-footer muted">
      <IconButton
        icon="regenerate"
        label="Regenerate"
        disabled={chat.isUnderWay}
        onClick={() => chat.goBack(message, regenerate)}
      />
      <form action={fork}>
        <IconButton icon="fork" label="Fork" type="submit" disabled={isForking} />
      </form>
      <Versions message={message} chat={chat} />
      {stopped && <span className="badge">Stopped</span>}
      {steered && <span className="badge">Steered</span>}
      {error && <span className="badge failed">Failed</span>}
      {compacted && <span className="badge">Earlier messages summarised</span>}
      {usage?.totalTokens !== undefined && (
        <small title={`${usage.inputTokens} in, ${usage.outputTokens} out`}>
          {usage.totalTokens.toLocaleString('en')} tokens
        </small>
      )}
      {forkProblem && (
        <small className="problem" role="alert">
          {forkProblem}
        </small>
      )}
    </footer>
  );
}
