import type { StreamEnd } from '../genkit/agent-stream';
import { toChatError } from '../genkit/errors';
import type { LiveTurn } from './live-turn';

/**
 * Sends questions that carry responses to open calls, and falls back if that is refused before anything ran.
 * A gateway or a model can refuse an answer, and Go refuses a skip or a denial that does not fit the tool's output
 * schema. Every later message would carry the same responses.
 */
export async function unlessResponsesRefused(
  turn: LiveTurn,
  attempt: Promise<StreamEnd>,
  fallBack: () => Promise<StreamEnd> | undefined,
): Promise<StreamEnd> {
  const isRefused = await attempt.then(
    (outcome) => outcome.kind !== 'finished' && outcome.error.status === 'INVALID_ARGUMENT',
    isTooLarge,
  );
  return (isRefused && !turn.isShown && fallBack()) || attempt;
}

/** Any other HTTP error might answer a reconnect, and so come from a turn that has run. */
export function isTooLarge(error: unknown): boolean {
  return toChatError(error).httpStatus === 413;
}
