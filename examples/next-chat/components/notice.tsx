import { keepFocus } from './focus';
import { sentenceFor } from './sentence';
import { type ChatHelpers, isBusy } from './transport';

/** What the end of the chat has to say: that it is working, or why it has stopped. It holds the one Retry. */
export function Notice({ chat }: { chat: ChatHelpers }) {
  if (chat.isReconnecting) {
    return (
      <p className="notice" role="status">
        The connection was lost. Reconnecting…
      </p>
    );
  }
  if (chat.isLoading || isBusy(chat)) {
    return <span className="working" role="status" aria-label={chat.isLoading ? 'Loading' : 'Answering'} />;
  }
  const last = chat.messages.at(-1);
  const { error = chat.error?.message, stopped } = chat.error ? {} : (last?.metadata?.genkit ?? {});
  if (!error && !stopped && last?.role !== 'user') {
    return null;
  }

  const reason = stopped ? 'You stopped this answer.' : 'This message has no answer yet.';
  return (
    <div className={error ? 'notice failed' : 'notice'} role={error ? 'alert' : 'status'}>
      <span>{error ? sentenceFor(error) : reason}</span>
      <button
        type="button"
        onClick={() => {
          void chat.retry();
          keepFocus();
        }}
      >
        Retry
      </button>
    </div>
  );
}
