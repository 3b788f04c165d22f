import type { Refusal } from '../formats/refusal';
import type { GenkitChatError } from '../genkit/genkit-chat-error';

/** These say that the content is at fault. A safety block is `FAILED_PRECONDITION`. */
const CONTENT_STATUSES = ['INVALID_ARGUMENT', 'FAILED_PRECONDITION', 'OUT_OF_RANGE', 'UNIMPLEMENTED'];
/** Plugins give these both for an outage and for content that the provider refused. */
const VAGUE_STATUSES = ['INTERNAL', 'UNKNOWN'];

/**
 * What to leave out from now on, of the messages that a turn failed on before it had any output.
 * Files go first. After a vague error only they go, and only once they have failed twice.
 */
export function refusalAfter(
  { status }: Pick<GenkitChatError, 'status'>,
  { hasFiles, hasFailedBefore }: { hasFiles: boolean; hasFailedBefore: boolean },
): Refusal | undefined {
  if (CONTENT_STATUSES.includes(status)) {
    return hasFiles ? 'files' : 'all';
  }
  return VAGUE_STATUSES.includes(status) && hasFiles && hasFailedBefore ? 'files' : undefined;
}

/** The same for questions that were sent together. All but the last have failed before. */
export function refusalsOfQuestions<Question extends { parts: { type: string }[] }>(
  error: Pick<GenkitChatError, 'status'>,
  questions: Question[],
): Map<Question, Refusal> {
  const withFiles = questions.filter(({ parts }) => parts.some(({ type }) => type === 'file'));
  const hasFiles = withFiles.length > 0;
  const refusals = new Map<Question, Refusal>();
  for (const question of hasFiles ? withFiles : questions) {
    const refusal = refusalAfter(error, { hasFiles, hasFailedBefore: question !== questions.at(-1) });
    if (refusal) {
      refusals.set(question, refusal);
    }
  }
  return refusals;
}
