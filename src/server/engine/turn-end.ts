// What is said once a turn has ended: to its stream, and to `onTurnEnd`.

import type { UIMessage } from 'ai';
import type { AnswerReport, Usage } from '../../formats/answer-metadata';
import { reportedError } from '../../genkit/errors';
import type { AgentResult, Message } from '../../genkit/protocol';
import { restore } from '../../history/restore';
import { copyAsJson } from '../../util/json';
import type { Ending } from '../agent/run';
import { chatIsDeleted, publicError } from '../errors';
import type { ChatAuth, ChatInfo, TurnEnd } from '../options';
import { type Header, toClosedStatus } from '../store';
import { lastReportIn } from '../stored-answer';
import { originOf, reportOnError, revisionOf, toEndFields, turnOf } from './heads';
import { splitIntoTurns } from './questions';
import type { Rules } from './rules';
import { forClient } from './shown';

/** `messages` need only hold the end of the chat. */
function reportOnClosed({ finishReason, error }: Header, messages: Message[]): AnswerReport {
  return {
    ...lastReportIn(messages),
    // An answer without content has no message to carry these.
    ...(finishReason === 'aborted' && { stopped: true }),
    ...(error && reportOnError(reportedError(error))),
  };
}

export function toResult(closed: Header, messages: Message[], stream: { isStreamIncomplete: boolean }): AgentResult {
  const { chatId: sessionId, finishReason, error } = closed;
  const { snapshotId } = originOf(closed);
  const genkitChat = {
    report: reportOnClosed(closed, messages),
    revision: revisionOf(closed),
    status: toClosedStatus(closed),
    isStreamIncomplete: stream.isStreamIncomplete || undefined,
  };
  return { sessionId, snapshotId, finishReason, error, genkitChat };
}

/** The result of a turn whose end is not in the store. */
export function toUnstoredResult(ending: Exclude<Ending, { kind: 'finished' }>): AgentResult {
  const report = ending.kind === 'stopped' ? { stopped: true } : {};
  return { ...toEndFields(ending), genkitChat: { report, isStreamIncomplete: true } };
}

export function resultOfDeleted(): AgentResult {
  return toUnstoredResult({ kind: 'failed', error: chatIsDeleted() });
}

/** The turn went on where this stream cannot show it. */
export function resultOfLostStream(): AgentResult {
  return toUnstoredResult({ kind: 'failed', error: streamIsGone() });
}

export function streamIsGone() {
  return publicError('NOT_FOUND', 'The stream is gone. Load the chat again.', { reason: 'stream-gone' });
}

const OUTCOMES: Record<string, TurnEnd['outcome']> = {
  aborted: 'stopped',
  failed: 'failed',
  interrupted: 'interrupted',
};

/** The answer of a closed turn among the messages that it ended with. One without output has no parts. */
export function answerIn(shown: UIMessage[], closed: Header): UIMessage {
  const last = shown.at(-1);
  const genkit = { v: 1, finished: true, chatServer: true, ...reportOnClosed(closed, []) };
  return last?.role === 'assistant'
    ? last
    : { id: turnOf(closed)?.answerId ?? '', role: 'assistant', metadata: { genkit }, parts: [] };
}

/** Never rejects. `read` is called only if the app has the hook. */
export async function tellOfTurnEnd(
  closed: Header,
  read: () => Promise<{ chat: ChatInfo; auth: ChatAuth; messages: Message[]; traceId?: string }>,
  { onTurnEnd, errors }: Rules,
): Promise<void> {
  if (!onTurnEnd) {
    return;
  }
  try {
    const { chat, auth, messages, traceId = lastReportIn(messages).traceId } = await read();
    const state = { messages: forClient(messages.slice(splitIntoTurns(messages).at(-1)?.start)), genkitChat: { v: 1 } };
    const answer = answerIn(restore(copyAsJson({ snapshotId: closed.snapshotId, state })), closed);
    const { usage, usageByModel = {} } = turnOf(closed) ?? {};
    const { createdAt, updatedAt = createdAt } = closed;
    await onTurnEnd({
      chat,
      auth,
      outcome: OUTCOMES[closed.finishReason ?? ''] ?? 'finished',
      usage: toCounted(usage),
      usageByModel: Object.fromEntries(Object.entries(usageByModel).map(([name, each]) => [name, toCounted(each)])),
      traceId,
      durationMs: Math.max(Date.parse(updatedAt) - Date.parse(createdAt), 0),
      answer,
    });
  } catch (error) {
    errors.report(error);
  }
}

function toCounted(usage: Usage | undefined): TurnEnd['usage'] {
  return { ...usage, totalTokens: usage?.totalTokens ?? 0 };
}
