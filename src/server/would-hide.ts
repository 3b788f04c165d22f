import { storedTurnsOf, withoutRedone } from '../messages/stored-turns';
import type { Snapshot } from '../protocol';

/** Whether saving `next` on another branch would hide `latest` from a restore for nothing. */
export function wouldHide(next: Snapshot, latest: Snapshot & { createdAt: string }, startedAt: string): boolean {
  // A failed resume adds no message, and would open its calls again.
  const isFailedResume = next.status === 'failed' && next.state?.messages?.at(-1)?.role === 'model';
  return isFailedResume || (latest.createdAt > startedAt && supersedes(latest, next));
}

/** Whether `latest` has asked again a question that `late` builds on, or has gone on from its last one. */
function supersedes(latest: Snapshot, late: Snapshot): boolean {
  const answerIdsOf = ({ state }: Snapshot) =>
    withoutRedone(storedTurnsOf(state?.messages ?? [])).flatMap(({ questions, answerId }) =>
      questions.map(({ id }) => [id, answerId] as const),
    );
  const current = new Map(answerIdsOf(latest));
  return answerIdsOf(late).some(
    ([id, answerId], index, all) => current.has(id) && (current.get(id) !== answerId || index === all.length - 1),
  );
}
