import type { ChatSummary } from 'genkit-chat-transport/client';

const LABELS = { running: 'Working', waiting: 'Waiting', failed: 'Failed' };

export function Status({ status = 'idle' }: Pick<ChatSummary, 'status'>) {
  return status !== 'idle' && <span className={`badge ${status}`}>{LABELS[status]}</span>;
}
