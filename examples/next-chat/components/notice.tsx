import { type ReactNode, useState } from 'react';
import { keepFocus } from './focus';
import { sentenceFor } from './sentence';
import { type ChatHelpers, closedBecause, contentOf, isBusy } from './transport';
import type { Content } from './use-draft';
import { useKeptText } from './use-kept-text';

/** The Stop button's action, and what has come of it. */
export function useStop(chat: ChatHelpers) {
  // A Stop before the first word leaves no answer that could say so.
  const [questionId, setQuestionId] = useKeptText(`stopped:${chat.id}`);
  const [isPending, setIsPending] = useState(false);
  const lastId = chat.messages.findLast(({ role }) => role === 'user')?.id ?? '';
  if (isPending && (lastId !== questionId || !(isBusy(chat) || chat.isReconnecting))) {
    setIsPending(false);
  }
  function press() {
    setQuestionId(lastId);
    setIsPending(true);
    void chat.stop();
  }
  return { press, questionId, isPending };
}

interface Props {
  chat: ChatHelpers;
  stop: ReturnType<typeof useStop>;
  onTakeBack(messageId: string, content: Content): void;
}

/** What the end of the chat has to say: that it is working, or why it has stopped. It holds the one Retry. */
export function Notice({ chat, stop, onTakeBack }: Props) {
  const isReadOnly = chat.info?.access === 'read';
  const closed = closedBecause(chat);
  if (closed) {
    return (
      <Line isFailure text={closed}>
        <a href="/">Start a new chat</a>
      </Line>
    );
  }
  if (chat.isReconnecting) {
    return (
      <Line
        text={`The connection was lost. ${stop.isPending ? 'The answer stops once it is back.' : 'Reconnecting…'}`}
      />
    );
  }
  if (stop.isPending) {
    return <Line text="Stopping…" />;
  }
  if (chat.isLoading || isBusy(chat)) {
    return <span className="working" role="status" aria-label={chat.isLoading ? 'Loading' : 'Answering'} />;
  }

  const button = (label: string, act: () => unknown) =>
    !isReadOnly && (
      <button
        type="button"
        onClick={() => {
          act();
          keepFocus();
        }}
      >
        {label}
      </button>
    );
  const last = chat.messages.at(-1);
  const { error: storedError, stopped, steered, finishReason, refused } = last?.metadata?.genkit ?? {};
  const error = chat.error?.message ?? storedError;
  if (last?.role === 'user' && refused && error?.startsWith('INVALID_ARGUMENT')) {
    return (
      <Line isFailure text="The assistant could not take that message. It may be too large.">
        {button('Take back', () => onTakeBack(last.id, contentOf(last)))}
      </Line>
    );
  }
  if (error) {
    return (
      <Line isFailure text={sentenceFor(error)}>
        {button('Retry', chat.retry)}
      </Line>
    );
  }
  if (stopped || last?.id === stop.questionId) {
    return (
      <Line text={isReadOnly ? 'This answer was stopped.' : 'You stopped this answer.'}>
        {button('Retry', chat.retry)}
      </Line>
    );
  }
  if (steered || finishReason === 'length') {
    return (
      <Line text={steered ? 'This answer ended early.' : 'This answer reached its limit of length.'}>
        {button('Go on', chat.retry)}
      </Line>
    );
  }
  return last?.role === 'user' && <Line text="This message has no answer yet.">{button('Retry', chat.retry)}</Line>;
}

function Line({ text, isFailure, children }: { text: string; isFailure?: boolean; children?: ReactNode }) {
  return (
    <div className={isFailure ? 'notice failed' : 'notice'} role={isFailure ? 'alert' : 'status'}>
      <span>{text}</span>
      {children}
    </div>
  );
}
