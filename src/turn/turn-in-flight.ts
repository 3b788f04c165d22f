// A restored chat, together with a turn that had not ended when it was stored.
import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import type { TurnInStore } from '../formats/chat-record';
import type { TurnRecord } from '../formats/turn-record';
import { findOpenCalls } from '../history/call-answers';
import { isKeptAnswer, listToolCallIds } from '../history/ui-messages';
import { recordOfContinuation } from './continuation';

/** The restored messages with the sender's side of the turn added, or `undefined` if the server has stored it all. */
export function addTurnInFlight(
  messages: UIMessage[],
  { answerId, questions, continued, isRedo }: TurnRecord,
): UIMessage[] | undefined {
  if (continued) {
    const stored = messages.at(-1);
    const isUnchanged =
      stored?.id === answerId && readAnswerMetadata(stored).snapshotId === readAnswerMetadata(continued).snapshotId;
    return isUnchanged ? [...messages.slice(0, -1), continued] : undefined;
  }
  // An edit or a regenerate replaces the stored question and all after it. Otherwise an answer to it is the newer.
  const storedAt = messages.findIndex(({ id }) => id === questions[0]?.id);
  if (storedAt < 0) {
    return [...messages, ...questions];
  }
  const answers = messages.slice(storedAt + 1).filter(isKeptAnswer);
  const isAnswered = answers.some(({ id }) => !isRedo || id === answerId);
  return isAnswered ? undefined : [...messages.slice(0, storedAt), ...questions];
}

/** A turn that ended in open calls is still replayed, since `onToolCall` has yet to hear of them. */
export function awaitsClient(messages: UIMessage[], { answerId }: TurnRecord): boolean {
  const last = messages.at(-1);
  return last?.id === answerId && Boolean(readAnswerMetadata(last).open?.length);
}

/** The record for a turn that the chat server is running for someone else. */
export function recordOfFollowedTurn(messages: UIMessage[], { requestId, answerId }: TurnInStore): TurnRecord {
  const record = {
    v: 1,
    requestId,
    answerId,
    isRedo: false,
    isFollowed: true,
    takenIds: listToolCallIds(messages),
  } as const;
  const answer = messages.at(-1);
  if (answer?.role !== 'assistant') {
    return { ...record, questions: messages.slice(-1), resumed: [] };
  }
  return { ...record, questions: [], ...recordOfContinuation({ answer, calls: findOpenCalls(answer) }) };
}
