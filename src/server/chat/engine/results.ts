// The last word of a turn's stream.
import type { AnswerReport } from '../../../formats/answer-summary';
import { reportedError } from '../../../genkit/errors';
import type { AgentResult, Message } from '../../../genkit/protocol';
import type { Ending } from '../agent/agent-run';
import { publicError } from '../errors';
import type { Header } from '../store/turn-store';
import { lastReportIn } from '../stored-answer';
import { toEndFields } from './endings';
import { revisionOf } from './view/revision';

/** `messages` need only hold the end of the chat. */
export function reportOnClosed({ finishReason, error }: Header, messages: Message[]): AnswerReport {
  return {
    ...lastReportIn(messages),
    // An answer without content has no message to carry these.
    ...(finishReason === 'aborted' && { stopped: true }),
    ...(error && { error: reportedError(error).message, finishReason: 'error' }),
  };
}

export function toResult(closed: Header, messages: Message[], stream: { isStreamIncomplete: boolean }): AgentResult {
  const { chatId: sessionId, snapshotId, finishReason, error } = closed;
  const genkitChat = {
    summary: reportOnClosed(closed, messages),
    revision: revisionOf(closed),
    isStreamIncomplete: stream.isStreamIncomplete || undefined,
  };
  return { sessionId, snapshotId, finishReason, error, genkitChat };
}

/** The result of a turn whose end is not in the store. */
export function toUnstoredResult(ending: Exclude<Ending, { kind: 'finished' }>): AgentResult {
  const summary = ending.kind === 'stopped' ? { stopped: true } : {};
  return { ...toEndFields(ending), genkitChat: { summary, isStreamIncomplete: true } };
}

/** To a client that does not know `isDeleted`, the turn was stopped. */
export function resultOfDeleted(): AgentResult {
  return {
    finishReason: 'aborted',
    genkitChat: { summary: { stopped: true }, isStreamIncomplete: true, isDeleted: true },
  };
}

/** The turn went on where this stream cannot show it. */
export function resultOfLostStream(): AgentResult {
  return toUnstoredResult({ kind: 'failed', error: streamIsGone() });
}

export function streamIsGone() {
  return publicError('NOT_FOUND', 'The stream is gone. Load the chat again.');
}
