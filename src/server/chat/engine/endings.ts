// A turn in the store: `pending` with a draft while it runs, and `completed` however it ends.
// The draft is always a valid answer, so Stop, failure and a crash all end a turn by closing it as it is.
import type { AnswerSummary } from '../../../formats/answer-summary';
import type { TurnInStore } from '../../../formats/chat-record';
import type { ChatResult } from '../../../formats/chat-wire';
import { reportedError } from '../../../genkit/errors';
import type { AgentResult, Message } from '../../../genkit/protocol';
import type { Ending } from '../agent/agent-run';
import { toWireError } from '../errors';
import type { Header } from '../store/turn-store';
import { lastSummaryOf, withSummary } from '../stored-answer';

export function turnOf(header: Header | undefined): TurnInStore | undefined {
  return header?.record?.turn;
}

export function isRunning(header: Header | undefined, token = turnOf(header)?.token): boolean {
  return header?.status === 'pending' && token !== undefined && turnOf(header)?.token === token;
}

export function withTurn(header: Header, fields: Partial<TurnInStore>): Header {
  const { record } = header;
  return record?.turn ? { ...header, record: { ...record, turn: { ...record.turn, ...fields } } } : header;
}

/** It is `completed` even after Stop or a failure, since Genkit goes on from no other kind. */
export function closedHeader(header: Header, ending: Ending): Header {
  const ended = withTurn(header, { startsAt: undefined, heartbeatMs: undefined, isStopRequested: undefined });
  return { ...ended, status: 'completed', heartbeatAt: undefined, ...outcomeOf(ending) };
}

export function closedMessages(messages: Message[], ending: Ending): Message[] {
  if (ending.kind === 'finished') {
    return messages;
  }
  const mark =
    ending.kind === 'stopped' ? { stopped: true } : { error: ending.error.message, finishReason: 'error' as const };
  return withSummary(messages, { ...lastSummaryOf(messages), ...mark });
}

function outcomeOf(ending: Ending): Pick<Header, 'finishReason' | 'error'> {
  switch (ending.kind) {
    case 'finished':
      return { finishReason: ending.finishReason };
    case 'stopped':
      return { finishReason: 'aborted' };
    case 'failed':
      return { finishReason: 'failed', error: toWireError(ending.error) };
  }
}

/** The last word of a closed turn's stream. `messages` need only hold the end of the chat. */
export function resultOf(closed: Header, messages: Message[], extra?: Omit<ChatResult, 'summary'>): AgentResult {
  const { chatId: sessionId, snapshotId, finishReason, error } = closed;
  const summary: AnswerSummary = {
    ...lastSummaryOf(messages),
    // An answer without content has no message to carry these.
    ...(finishReason === 'aborted' && { stopped: true }),
    ...(error && { error: reportedError(error).message, finishReason: 'error' }),
  };
  return { sessionId, snapshotId, finishReason, error, genkitChat: { summary, ...extra } };
}

/** The result of a turn whose end is not in the store. */
export function unstoredResultOf(ending: Exclude<Ending, { kind: 'finished' }>): AgentResult {
  const summary = ending.kind === 'stopped' ? { stopped: true } : {};
  return { ...outcomeOf(ending), genkitChat: { summary, isStreamIncomplete: true } };
}
