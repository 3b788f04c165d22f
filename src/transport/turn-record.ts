import type { UIMessage } from 'ai';
import { fieldsOf, isRecord, isString } from '../json';
import { answerMetadataOf, isFinishedAnswer, isMessageList } from '../messages/ui-parts';
import type { SessionState } from '../protocol';
import type { ResumedCall } from '../translate/types';

/** All that it takes to show a turn again after a reload. It is a format: see docs/formats.md. */
export interface TurnRecord {
  v: 1;
  answerId: string;
  /** What it answers. If they were typed past calls, the answer with those calls comes first, as the screen has it. */
  questions: UIMessage[];
  /** The server may hold an earlier version of these questions. */
  isRedo: boolean;
  /** The chat's tool call ids when the turn began. */
  takenIds: string[];
  /** The answer that the turn goes on with, and the calls of it that the turn answers. */
  continued?: UIMessage;
  resumed: ResumedCall[];
  /** For an agent without a store: the state that the answer's change is measured from. */
  stateBefore?: SessionState;
  streamId?: string;
}

export function isTurnRecord(value: unknown): value is TurnRecord {
  const { v, answerId, questions, takenIds, continued, resumed, streamId = '' } = fieldsOf(value);
  return (
    v === 1 &&
    [answerId, streamId].every(isString) &&
    Array.isArray(takenIds) &&
    Array.isArray(resumed) &&
    resumed.every((call) => isString(call?.id)) &&
    isMessageList(questions) &&
    (continued ? isMessageList([continued]) && isRecord(fieldsOf(continued).metadata) : !resumed[0] && !!questions[0])
  );
}

/** The restored messages with the turn's side of them added, or `undefined` if the server has stored the turn. */
export function addTurn(
  messages: UIMessage[],
  { answerId, questions, continued, isRedo }: TurnRecord,
): UIMessage[] | undefined {
  if (continued) {
    const stored = messages.at(-1);
    const isUnchanged =
      stored?.id === answerId && answerMetadataOf(stored).snapshotId === answerMetadataOf(continued).snapshotId;
    return isUnchanged ? [...messages.slice(0, -1), continued] : undefined;
  }
  // An edit or a regenerate replaces the stored question and all after it. Otherwise an answer to it is the newer.
  const kept = [...messages, ...questions].findIndex(({ id }) => id === questions[0]?.id);
  const isStored = messages
    .slice(kept + 1)
    .some((message) => isFinishedAnswer(message) && (!isRedo || message.id === answerId));
  return isStored ? undefined : [...messages.slice(0, kept), ...questions];
}
