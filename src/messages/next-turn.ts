import type { UIMessage } from 'ai';
import { GenkitChatError } from '../genkit-chat-error';
import { isInterrupt, type OpenCall, openCallsOf, SKIPPED } from './open-calls';
import { answerMetadataOf, isFinishedAnswer, isQuestion } from './ui-parts';

/** What the screen asks of the agent: to answer `questions` or, with none, to go on from `calls`. */
export interface NextTurn {
  /** The last finished answer. */
  base: UIMessage | undefined;
  /** The messages before `base`; all of them if there is none. */
  earlier: UIMessage[];
  /** The user's messages since, those whose answer was stopped or failed included. */
  questions: UIMessage[];
  /** The calls of `base` that the agent waits on. */
  calls: OpenCall[];
}

export function nextTurnOf(messages: UIMessage[]): NextTurn {
  const index = messages.findLastIndex(isFinishedAnswer);
  const base = messages[index];
  const questions = messages.slice(index + 1).filter(isQuestion);
  const calls = base ? openCallsOf(base) : [];
  if (!questions.length && !calls.length) {
    throw new GenkitChatError('INVALID_ARGUMENT', 'No user message to send.');
  }
  // Of a message that we did not stream, only its cards can tell whether the agent still waits.
  const isSettled =
    questions.length &&
    base &&
    !answerMetadataOf(base).open &&
    !calls.some(({ part, output }) => output === SKIPPED || isInterrupt(part));
  return { base, earlier: base ? messages.slice(0, index) : messages, questions, calls: isSettled ? [] : calls };
}
