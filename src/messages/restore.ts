import type { UIMessage, UIMessageChunk } from 'ai';
import type { Snapshot } from '../protocol';
import { createTranslator, type TranslatorOptions } from '../translate/translator';
import type { NeedsApproval } from '../translate/types';
import { buildMessage } from './message-builder';
import { type Card, readStamp, turnStampOf } from './stamp';
import { type StoredTurn, storedTurnsOf, withoutRedone } from './stored-turns';

/** The chat as it was on the screen: each stored turn is played through the translator of a live one. */
export function restore(snapshot: Snapshot | null | undefined, needsApproval?: NeedsApproval): UIMessage[] {
  const { state, status = 'completed', snapshotId, parentId } = snapshot ?? {};
  const turns = withoutRedone(storedTurnsOf(state?.messages ?? []));
  const last = turns.at(-1);
  // A failed snapshot adds a question to its parent, and cannot itself be continued.
  const latestId = status === 'completed' ? snapshotId : parentId;
  const unanswered = status !== 'completed' && !last?.replies.length && last;

  const takenIds = new Set<string>();
  return turns.flatMap((turn, index) => {
    const { questions, answerId, isStamped } = turn;
    if (!answerId || turn === unanswered || (isStamped && !questions.length)) return questions;
    const next = turns[index + 1];
    const endsIn = next?.base ?? (!next || (next === unanswered && !next.isStamped) ? latestId : undefined);
    return [...questions, restoreAnswer(turn, endsIn, { answerId, takenIds, needsApproval })];
  });
}

function restoreAnswer({ replies }: StoredTurn, snapshotId: string | undefined, options: TranslatorOptions): UIMessage {
  const chunks: UIMessageChunk[] = [];
  const cards = new Map<unknown, Card | undefined>();
  const { steps, finish } = createTranslator((chunk) => chunks.push(chunk), options);
  let open: string[] = [];
  for (const message of replies) {
    if (message.role === 'model') {
      steps.next();
      open = steps.addMessage(message.content);
      continue;
    }
    steps.addChunk(message);
    for (const { metadata } of message.content)
      readStamp(metadata).cards?.forEach((card, index) => void cards.set(open[index], card));
    // Calls that the user typed past stay open on the screen.
    if (open.length && !turnStampOf(message)) {
      steps.next(true);
      open = [];
    }
  }
  finish({ snapshotId }, { open });
  return buildMessage(options.answerId, chunks, cards);
}
