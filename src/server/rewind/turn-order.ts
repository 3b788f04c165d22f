import type { Snapshot } from '../../genkit/protocol';
import { toStoredTurns, withoutRedone } from '../../history/stored-turns';

/** A date for a snapshot that sorts after `earlier`, even if this machine's clock is behind the one that wrote that. */
export function dateAfter(earlier: string | undefined, time: number = Date.now()): string {
  return new Date(Math.max(time, (Date.parse(earlier ?? '') || 0) + 1)).toISOString();
}

/** A failed resume adds no message. Saved on an older branch, it would open its calls again. */
export function isFailedResume({ status, state }: Snapshot): boolean {
  return status === 'failed' && state?.messages?.at(-1)?.role === 'model';
}

/** Whether `newer` has asked again a question that `late` builds on, or has gone on from its last one. */
export function supersedes(newer: Snapshot, late: Snapshot): boolean {
  const newerAnswers = new Map(listAnswerIds(newer));
  const lateAnswers = listAnswerIds(late);
  return lateAnswers.some(([questionId, answerId], index) => {
    const isLast = index === lateAnswers.length - 1;
    return newerAnswers.has(questionId) && (isLast || newerAnswers.get(questionId) !== answerId);
  });
}

function listAnswerIds({ state }: Snapshot): [questionId: string, answerId: string | undefined][] {
  const turns = withoutRedone(toStoredTurns(state?.messages ?? []));
  return turns.flatMap(({ questions, answerId }) =>
    questions.map(({ id }): [string, string | undefined] => [id, answerId]),
  );
}
