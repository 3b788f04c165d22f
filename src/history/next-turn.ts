import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import { GenkitChatError } from '../genkit/errors';
import { findOpenCalls, type OpenCall } from './call-answers';
import { isKeptAnswer, isQuestion } from './ui-messages';
import { isInterrupt } from './ui-parts';

export interface Ask {
  kind: 'ask';
  /** The last answer that the agent has kept, and all before it. */
  earlier: UIMessage[];
  /** The user's messages since, those whose answer was stopped or failed included. */
  questions: UIMessage[];
  /** The calls of the last answer that the user has typed past. */
  skipped: OpenCall[];
}

export interface Continuation {
  /** With `go-on` there are no calls: the chat server continues an answer that was stopped or failed. */
  kind: 'answer-calls' | 'go-on';
  /** The messages before the answer. */
  earlier: UIMessage[];
  answer: UIMessage;
  calls: OpenCall[];
}

/** What the screen asks of the agent. */
export type NextTurn = Ask | Continuation;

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
    return { kind: 'answer-calls', earlier, answer, calls };
  }
  return canGoOn(answer) ? { kind: 'go-on', earlier, answer, calls } : undefined;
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
export function beforeOpenCalls({ earlier, questions, skipped }: Ask): Ask | undefined {
  const next = skipped.length > 0 ? findNextTurn([...earlier.slice(0, -1), ...questions]) : undefined;
  return next?.kind === 'ask' ? (beforeOpenCalls(next) ?? next) : undefined;
}

function findSkippedCalls(answer: UIMessage): OpenCall[] {
  const calls = findOpenCalls(answer);
  if (readAnswerMetadata(answer).open) {
    return calls;
  }
  // Of a message that we did not stream, only its cards can tell whether the agent still waits.
  const isWaiting = calls.some((call) => call.answer.kind !== 'response' || isInterrupt(call.part));
  return isWaiting ? calls : [];
}

function canGoOn(answer: UIMessage): boolean {
  const { chatServer, finished, stopped, error, finishReason } = readAnswerMetadata(answer);
  const isCutShort = Boolean(!finished || stopped || error) || finishReason === 'length';
  return chatServer === true && isCutShort;
}
