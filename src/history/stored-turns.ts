import type { UIMessage } from 'ai';
import type { Refusal } from '../formats/refusal';
import { readStamp, readTurnStamp, type TurnStamp } from '../formats/stamp';
import type { Message } from '../genkit/protocol';
import { contentToUI } from './content';
import { unpackQuestions } from './questions';
import { restoredId } from './ui-messages';

/** A question in a session's history, with all that answers it. */
export interface StoredTurn {
  /** Absent if another client sent the turn. */
  stamp?: TurnStamp;
  questions: UIMessage[];
  /** Known from the stamp, or else from the first reply. */
  answerId?: string;
  /** The model and tool messages of the answer. */
  replies: Message[];
  /** What prompts leave out of its question. */
  refused?: Refusal;
  /** The position of its first message in the history. */
  start: number;
}

/** Splits a history into turns, redone ones included. `offset` is the number of the chat's messages before it. */
export function toStoredTurns(messages: Message[], offset = 0): StoredTurn[] {
  const turns: StoredTurn[] = [];
  for (const [start, message] of messages.entries()) {
    if (message.role === 'model' || message.role === 'tool') {
      const { answerId } = readStamp(message);
      const turn = (answerId === undefined && turns.at(-1)) || { questions: [], answerId, replies: [], start };
      if (turn !== turns.at(-1)) {
        turns.push(turn);
      }
      turn.answerId ??= restoredId(offset + start);
      turn.replies.push(message);
    }
    const stamp = readTurnStamp(message);
    const refused = message.role === 'user' ? readStamp(message).refused : undefined;
    if (stamp) {
      const questions = message.role === 'tool' ? stamp.questions : unpackQuestions(stamp.questions, message.content);
      turns.push({ stamp, questions, answerId: stamp.answerId, replies: [], refused, start });
    } else if (message.role === 'user' && !awaitsModel(turns.at(-1))) {
      const question = toForeignQuestion(message, restoredId(offset + start));
      turns.push({ questions: question.parts.length > 0 ? [question] : [], replies: [], refused, start });
    }
  }
  return turns;
}

/** A user message that another client sent. */
function toForeignQuestion({ content, metadata }: Message, id: string): UIMessage {
  return { id, role: 'user', metadata, parts: content.flatMap(contentToUI) };
}

/** Where the model is about to speak, a user message that we did not stamp is a middleware's. */
function awaitsModel(turn: StoredTurn | undefined): boolean {
  const last = turn?.replies.at(-1);
  return last ? last.role === 'tool' : turn?.stamp !== undefined;
}

export function asks(turn: StoredTurn | undefined, questionId: string): boolean {
  return turn?.questions.some(({ id }) => id === questionId) ?? false;
}

/** A store that could not rewind holds both versions of a turn. The later one replaces the earlier and all after it. */
export function withoutRedone(turns: StoredTurn[]): StoredTurn[] {
  const kept: StoredTurn[] = [];
  const positions = new Map<string, number>();
  for (const turn of turns) {
    for (const { id } of turn.questions) {
      const position = positions.get(id);
      if (position !== undefined && asks(kept[position], id)) {
        kept.length = position;
      }
      positions.set(id, kept.length);
    }
    kept.push(turn);
  }
  return kept;
}
