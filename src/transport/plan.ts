import type { UIMessage } from 'ai';
import { GenkitChatError } from '../genkit-chat-error';
import { markContinued, toResumedCall } from '../messages/continuation';
import { type NextTurn, nextTurnOf } from '../messages/next-turn';
import { toResume } from '../messages/resume';
import { answerMetadataOf, findLastSpoken, isQuestion, toolCallIdsOf } from '../messages/ui-parts';
import type { Resume } from '../protocol';
import { randomId } from '../random-id';
import type { TurnRecord } from './turn-record';

export interface Plan extends NextTurn {
  record: TurnRecord;
  /** Set when the turn answers calls and asks nothing. */
  resume?: Resume;
  /** The SDK writes the turn's chunks into an empty message, as it does after a nudge. */
  retell: boolean;
  /** What the answers so far say about the agent. */
  stateManagement?: 'server' | 'client';
}

export function planTurn(screen: UIMessage[], trigger: string, messageId: string | undefined): Plan {
  const isRegenerate = trigger === 'regenerate-message';
  // The message that the SDK writes the turn's chunks into, if it does not begin a new one.
  const named = screen.find(({ id }) => id === messageId) ?? screen.at(-1);
  const target = !isRegenerate && named?.role === 'assistant' ? named : undefined;
  if (target && target !== findLastSpoken(screen)) {
    throw new GenkitChatError('FAILED_PRECONDITION', 'A later message has skipped this call.');
  }

  const messages = isRegenerate ? screen.slice(0, screen.findLastIndex(isQuestion) + 1) : screen;
  const next = nextTurnOf(messages);
  const { base, questions, calls } = next;
  const continued = questions.length ? undefined : base;
  const resumed = continued ? calls.map(toResumedCall) : [];
  const telling = messages.map(answerMetadataOf).findLast(({ snapshotId, change }) => snapshotId || change);
  return {
    ...next,
    resume: continued && toResume(calls),
    record: {
      v: 1,
      answerId: (continued ?? target)?.id ?? randomId(),
      questions: base && questions[0] && calls[0] ? [base, ...questions] : questions,
      takenIds: toolCallIdsOf(screen),
      continued: continued && markContinued(continued, resumed),
      resumed,
      isRedo: !!(isRegenerate || messageId || target || questions[1]),
    },
    retell: !target,
    stateManagement: telling && (telling.snapshotId ? 'server' : 'client'),
  };
}
