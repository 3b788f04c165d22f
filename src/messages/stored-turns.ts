import type { UIMessage } from 'ai';
import type { Message } from '../protocol';
import { contentToUI, restoredId } from './content-to-ui';
import { turnStampOf, unpackQuestions } from './stamp';

interface StoredTurn {
  questions: UIMessage[];
  /** Known from the stamp, or else from the first reply. */
  answerId?: string;
  base?: string;
  /** The model and tool messages of the answer. */
  replies: Message[];
  /** The position of its first message in the history. */
  start: number;
  isStamped?: boolean;
}

/** Splits a history into turns, redone ones included. */
export function storedTurnsOf(messages: Message[]): StoredTurn[] {
  const turns: StoredTurn[] = [];
  // Go leaves out an empty `content`.
  messages.forEach(({ role, content = [], metadata }, start) => {
    const message = { role, content, metadata };
    const stamp = turnStampOf(message);
    const isReply = role === 'model' || role === 'tool';
    if (isReply && !turns.length) turns.push({ questions: [], replies: [], start });
    const turn = turns.at(-1);
    if (isReply && turn) {
      turn.answerId ??= restoredId(start);
      turn.replies.push(message);
    }
    if (stamp) {
      const questions = role === 'tool' ? stamp.questions : unpackQuestions(stamp.questions, content);
      turns.push({ ...stamp, questions, replies: [], start, isStamped: true });
    } else if (role === 'user' && !isMiddlewareSlot(turn)) {
      const question = { id: restoredId(start), role, metadata, parts: content.flatMap(contentToUI) };
      turns.push({ questions: question.parts.length ? [question] : [], replies: [], start });
    }
  });
  return turns;
}

/** Where the model is about to speak, a user message that we did not stamp is a middleware's. */
function isMiddlewareSlot(turn: StoredTurn | undefined): boolean {
  const last = turn?.replies.at(-1);
  return last ? last.role === 'tool' : !!turn?.isStamped;
}

/** A store that could not rewind holds both versions of a turn. The later one replaces the earlier and all after it. */
export function withoutRedone(turns: StoredTurn[]): StoredTurn[] {
  const kept: StoredTurn[] = [];
  const positions = new Map<string, number>();
  for (const turn of turns) {
    for (const { id } of turn.questions) {
      const position = positions.get(id) ?? -1;
      if (kept[position]?.questions.some((question) => question.id === id)) kept.length = position;
      positions.set(id, kept.length);
    }
    kept.push(turn);
  }
  return kept;
}
