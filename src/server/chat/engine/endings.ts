import type { TurnInStore } from '../../../formats/chat-record';
import type { Message } from '../../../genkit/protocol';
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

/** Notes that the turn has written from `offset` on. */
export function withKept(header: Header, offset: number): Header {
  const kept = turnOf(header)?.kept;
  return kept !== undefined && offset < kept ? withTurn(header, { kept: offset }) : header;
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

export function outcomeOf(ending: Ending): Pick<Header, 'finishReason' | 'error'> {
  switch (ending.kind) {
    case 'finished':
      return { finishReason: ending.finishReason };
    case 'stopped':
      return { finishReason: 'aborted' };
    case 'failed':
      return { finishReason: 'failed', error: toWireError(ending.error) };
  }
}
