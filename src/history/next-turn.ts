import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import { GenkitChatError } from '../genkit/errors';
import { findOpenCalls, type OpenCall, toVerdict } from './call-answers';
import { isKeptAnswer, isQuestion } from './ui-messages';
import { isInterrupt } from './ui-parts';

export interface OpenQuestions {
  kind: 'ask';
  /** The last answer that the agent has kept, and all before it. */
  earlier: UIMessage[];
  /** The user's messages since, those whose answer was stopped or failed included. */
  questions: UIMessage[];
  /** The calls of the last answer that the user has typed past. */
  skipped: OpenCall[];
}

export interface Continuation {
  /** With `continue` there are no calls: the chat server goes on from an answer that was stopped or failed. */
  kind: 'answer' | 'continue';
  /** The messages before the answer. */
  earlier: UIMessage[];
  answer: UIMessage;
  calls: OpenCall[];
}

/** What the screen asks of the agent. */
export type NextTurn = OpenQuestions | Continuation;

/** The one place that decides whether a turn begins an answer or continues one. `undefined` if there is nothing to do. */
export function findNextTurn(messages: UIMessage[]): NextTurn | undefined {
  const answerIndex = messages.findLastIndex(isKeptAnswer);
  const answer = messages[answerIndex];
  const questions = messages.slice(answerIndex + 1).filter(isQuestion);
  if (questions.length > 0) {
    return {
      kind: 'ask',
      earlier: messages.slice(0, answerIndex + 1),
      questions,
      skipped: answer ? findSkippedCalls(answer) : [],
    };
  }
  if (!answer) {
    return undefined;
  }

  const earlier = messages.slice(0, answerIndex);
  const calls = findOpenCalls(answer);
  if (calls.length > 0) {
    return { kind: 'answer', earlier, answer, calls };
  }
  return canGoOn(answer) ? { kind: 'continue', earlier, answer, calls } : undefined;
}

export function requireNextTurn(messages: UIMessage[]): NextTurn {
  const next = findNextTurn(messages);
  if (!next) {
    throw new GenkitChatError('INVALID_ARGUMENT', 'No user message to send.');
  }
  return next;
}

/**
 * Goes back to before the answer whose calls are open, and asks its questions again together with the new ones.
 * `undefined` if no call is open.
 */
export function beforeOpenCalls({ earlier, questions, skipped }: OpenQuestions): OpenQuestions | undefined {
  const next = skipped.length > 0 ? findNextTurn([...earlier.slice(0, -1), ...questions]) : undefined;
  return next?.kind === 'ask' ? (beforeOpenCalls(next) ?? next) : undefined;
}

/** The calls of an answer that a new question would close. */
export function findSkippedCalls(answer: UIMessage): OpenCall[] {
  const calls = findOpenCalls(answer);
  if (readAnswerMetadata(answer).open) {
    return calls;
  }
  // Of a message that we did not stream, only its cards can tell whether the agent still waits.
  const isWaiting = calls.some(({ answer, part }) => toVerdict(answer).kind === 'skip' || isInterrupt(part));
  return isWaiting ? calls : [];
}

function canGoOn(answer: UIMessage): boolean {
  const { chatServer, finished, stopped, steered, error, finishReason } = readAnswerMetadata(answer);
  const isCutShort = Boolean(!finished || stopped || steered || error) || finishReason === 'length';
  return chatServer === true && isCutShort;
}
