import { GenkitChatError } from 'genkit-chat-transport/client';
import { type ReactNode, use } from 'react';
import { keepFocus } from './focus';
import { IsReadOnly } from './read-only';
import { sentenceFor } from './sentence';
import { type ChatHelpers, contentOf, isBusy, isDeleted } from './transport';
import type { Content } from './use-draft';

interface Props {
  chat: ChatHelpers;
  /** The question at which the user last pressed Stop. */
  stoppedAt: string;
  onTakeBack(messageId: string, content: Content): void;
}

/** What the end of the chat has to say: that it is working, or why it has stopped. It holds the one Retry. */
export function Notice({ chat, stoppedAt, onTakeBack }: Props) {
  const isReadOnly = use(IsReadOnly);
  if (isDeleted(chat)) {
    return (
      <Line isFailure text="This chat has been deleted.">
        <a href="/">Start a new chat</a>
      </Line>
    );
  }
  if (chat.isReconnecting) {
    return <Line text="The connection was lost. Reconnecting…" />;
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
  const { error: storedError, stopped, finishReason, refused } = last?.metadata?.genkit ?? {};
  const error = chat.error?.message ?? storedError;
  if (last?.role === 'user' && refused && error?.startsWith('INVALID_ARGUMENT')) {
    return (
      <Line isFailure text="The assistant could not take that message. It may be too large.">
        {button('Take back', () => onTakeBack(last.id, contentOf(last)))}
      </Line>
    );
  }
  // A provider's errors have these statuses too, but they come in the stream, with no HTTP status.
  if (chat.error instanceof GenkitChatError && [401, 403].includes(chat.error.httpStatus ?? 0)) {
    return <Line isFailure text="This browser has no access to the chat. Allow cookies, and reload the page." />;
  }
  if (error) {
    return (
      <Line isFailure text={sentenceFor(error)}>
        {button('Retry', chat.retry)}
      </Line>
    );
  }
  if (stopped || last?.id === stoppedAt) {
    return (
      <Line text={isReadOnly ? 'This answer was stopped.' : 'You stopped this answer.'}>
        {button('Retry', chat.retry)}
      </Line>
    );
  }
  if (finishReason === 'length') {
    return <Line text="This answer reached its limit of length.">{button('Go on', chat.retry)}</Line>;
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
