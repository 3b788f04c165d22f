import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import type { Message, Part } from '../genkit/protocol';
import { answerOf, responseTo } from './call-answers';
import { toSignedContent } from './content';
import { isForModel, isInterrupt, isToolPart, splitSteps, type UIPart } from './ui-parts';

/** A UI message as valid history: a model message for each step, and a response for each call. */
export function toHistory(message: UIMessage): Message[] {
  const { role, parts } = message;
  const messages =
    role === 'assistant'
      ? toAnswerHistory(message)
      : [{ role, content: parts.filter(isForModel).flatMap(toSignedContent) }];
  return messages.filter(({ content }) => content.length > 0);
}

function toAnswerHistory(message: UIMessage): Message[] {
  const { restarting } = readAnswerMetadata(message);
  return splitSteps(message.parts).flatMap((step): Message[] => {
    const calls = step.filter(isToolPart);
    return [
      { role: 'model', content: step.flatMap(calls.some(isInterrupt) ? contentBesideInterrupts : toSignedContent) },
      { role: 'tool', content: calls.map((part) => responseTo({ part, answer: answerOf(part, restarting) })) },
    ];
  });
}

/** A resume takes the result of a call that ran beside an interrupt from its request. */
function contentBesideInterrupts(part: UIPart): Part[] {
  const content = toSignedContent(part);
  if (!isToolPart(part) || isInterrupt(part)) {
    return content;
  }
  return content.map((request) => ({ ...request, metadata: { ...request.metadata, pendingOutput: part.output } }));
}

/** Takes back the responses that `toHistory` gave to calls that are still open. */
export function withCallsOpen(history: Message[]): Message[] {
  return history.at(-1)?.role === 'tool' ? history.slice(0, -1) : history;
}
