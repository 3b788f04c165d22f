import type { UIMessage } from 'ai';
import type { Snapshot } from '../protocol';
import { Translator } from '../translate/translator';
import type { NeedsApproval } from '../translate/types';
import { MessageBuilder } from './message-builder';
import { readStamp, turnStampOf } from './stamp';
import { type StoredTurn, storedTurnsOf, withoutRedone } from './stored-turns';

/** The chat as it was on the screen: each stored turn is played through the translator of a live one. */
export function restore(snapshot: Snapshot | null | undefined, needsApproval?: NeedsApproval): UIMessage[] {
  const turns = withoutRedone(storedTurnsOf(snapshot?.state?.messages ?? []));
  const isCompleted = (snapshot?.status ?? 'completed') === 'completed';
  const last = turns.at(-1);
  // A failed snapshot adds a question to its parent, and cannot itself be continued.
  const unanswered = !isCompleted && !last?.replies.length ? last : undefined;
  const latestId = isCompleted ? snapshot?.snapshotId : snapshot?.parentId;

  const takenIds = new Set<string>();
  return turns.flatMap((turn, index) => {
    const { questions, answerId, isStamped } = turn;
    if (!answerId || turn === unanswered || (isStamped && !questions.length)) return questions;
    const next = turns[index + 1];
    const snapshotId = next?.base ?? (!next || (next === unanswered && !next.isStamped) ? latestId : undefined);
    return [...questions, restoreAnswer(turn, snapshotId, { messageId: answerId, takenIds, needsApproval })];
  });
}

function restoreAnswer(
  { replies }: StoredTurn,
  snapshotId: string | undefined,
  options: ConstructorParameters<typeof Translator>[1],
): UIMessage {
  const builder = new MessageBuilder(options.messageId);
  const translator = new Translator(builder.apply, options);
  const { steps } = translator;
  for (const message of replies) {
    if (message.role === 'model') {
      steps.beginMessage();
      steps.completeMessage(message.content);
      continue;
    }
    const calls = steps.interruptedCalls;
    steps.addChunk(message);
    for (const { metadata } of message.content) {
      for (const [position, card] of Object.entries(readStamp(metadata).cards ?? {})) {
        builder.showCard(calls[Number(position)] ?? '', card ?? {});
      }
    }
    // Live, these answers began a request of their own, unless the user typed past them.
    if (calls.length && !turnStampOf(message)) {
      steps.beginMessage();
      steps.owesStep = true;
    }
  }
  translator.finish({ snapshotId });
  return builder.message;
}
