import type { UIMessage } from 'ai';
import { parseJson } from '../json';
import type { Continuation } from '../messages/continuation';
import { isUIMessage } from '../messages/stamp';
import { answerMetadataOf } from '../messages/ui-parts';
import { isRecord, type SessionState } from '../protocol';

/** All that it takes to show a turn again after a reload. It is a format: see docs/formats.md. */
export interface TurnRecord {
  v: 1;
  answerId: string;
  questions: UIMessage[];
  /** The chat's tool call ids when the turn began. */
  takenIds: string[];
  continuation?: Continuation;
  /** For an agent without a store: the state that the answer's change is measured from. */
  stateBefore?: SessionState;
  streamId?: string;
}

/** A damaged record reads as none. */
export function parseRecord(text: string): TurnRecord | undefined {
  const value = parseJson(text);
  return isTurnRecord(value) ? value : undefined;
}

function isTurnRecord(value: unknown): value is TurnRecord {
  if (!isRecord(value)) return false;
  const { v, answerId, questions, takenIds, continuation, stateBefore = {}, streamId = '' } = value;
  const isListOf = (list: unknown, isItem: (item: unknown) => boolean) => Array.isArray(list) && list.every(isItem);
  return (
    v === 1 &&
    typeof answerId === 'string' &&
    typeof streamId === 'string' &&
    isListOf(questions, isUIMessage) &&
    Array.isArray(takenIds) &&
    isRecord(stateBefore) &&
    (!continuation ||
      (isRecord(continuation) && isUIMessage(continuation.message) && isListOf(continuation.calls, isRecord)))
  );
}

/** The restored messages with the turn's side of them added, or `undefined` if the server has stored the turn. */
export function addTurn(
  messages: UIMessage[],
  { answerId, questions, continuation }: TurnRecord,
): UIMessage[] | undefined {
  const stored = messages.find(({ id }) => id === answerId);
  if (continuation) {
    const { message } = continuation;
    const hasMovedOn = stored !== messages.at(-1) || snapshotIdOf(stored) !== snapshotIdOf(message);
    return hasMovedOn ? undefined : messages.with(-1, message);
  }
  if (stored) return undefined;
  // An edit or a regenerate replaces the stored question and all after it.
  const redone = messages.findIndex(({ id }) => questions.some((question) => question.id === id));
  return [...(redone < 0 ? messages : messages.slice(0, redone)), ...questions];
}

function snapshotIdOf(message: UIMessage | undefined): string | undefined {
  return message ? answerMetadataOf(message).snapshotId : '';
}
