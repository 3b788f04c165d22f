import type { UIMessage, UIMessageChunk } from 'ai';
import type { Message, Snapshot } from '../protocol';
import { createTranslator, type TranslatorOptions } from '../translate/translator';
import type { NeedsApproval } from '../translate/types';
import { buildMessage } from './message-builder';
import { type Card, readStamp, turnStampOf } from './stamp';
import { storedTurnsOf, withoutRedone } from './stored-turns';

/** The chat as it was on the screen: each stored turn is played through the translator of a live one. */
export function restore(snapshot: Snapshot, needsApproval?: NeedsApproval): UIMessage[] {
  const { state, status = 'completed', snapshotId, parentId } = snapshot;
  const turns = withoutRedone(storedTurnsOf(state?.messages ?? []));
  const takenIds = new Set<string>();
  return turns.flatMap((turn, index) => {
    const { questions, answerId, replies, isStamped } = turn;
    const next = turns[index + 1];
    // A failed snapshot adds at most a question to its parent, and cannot itself be continued.
    const hasFailed = !next && status !== 'completed';
    if (!answerId || (hasFailed && !replies.length) || (isStamped && !questions.length)) return questions;
    const endsIn = next ? next.base : hasFailed ? parentId : snapshotId;
    return [...questions, restoreAnswer(replies, endsIn, { answerId, takenIds, needsApproval })];
  });
}

function restoreAnswer(replies: Message[], snapshotId: string | undefined, options: TranslatorOptions): UIMessage {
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
