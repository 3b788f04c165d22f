import type { UIMessage } from 'ai';
import { answerMetadataOf } from '../formats/answer-metadata';
import type { Message, Part } from '../genkit/protocol';
import { answerOf, responseTo } from './call-answers';
import { signedContentOf } from './content';
import { isForModel, isInterrupt, isToolPart, splitSteps, type UIPart } from './ui-parts';

/** A UI message as valid history: a model message for each step, and a response for each call. */
export function historyOf(message: UIMessage): Message[] {
  const { role, parts } = message;
  const messages =
    role === 'assistant'
      ? answerHistoryOf(message)
      : [{ role, content: parts.filter(isForModel).flatMap(signedContentOf) }];
  return messages.filter(({ content }) => content.length > 0);
}

function answerHistoryOf(message: UIMessage): Message[] {
  const { restarting } = answerMetadataOf(message);
  return splitSteps(message.parts).flatMap((step): Message[] => {
    const calls = step.filter(isToolPart);
    return [
      { role: 'model', content: step.flatMap(calls.some(isInterrupt) ? contentBesideInterrupts : signedContentOf) },
      { role: 'tool', content: calls.map((part) => responseTo({ part, answer: answerOf(part, restarting) })) },
    ];
  });
}

/** A resume takes the result of a call that ran beside an interrupt from its request. */
function contentBesideInterrupts(part: UIPart): Part[] {
  const content = signedContentOf(part);
  if (!isToolPart(part) || isInterrupt(part)) {
    return content;
  }
  return content.map((request) => ({ ...request, metadata: { ...request.metadata, pendingOutput: part.output } }));
}

/** Takes back the responses that `historyOf` gave to calls that are still open. */
export function withCallsOpen(history: Message[]): Message[] {
  return history.at(-1)?.role === 'tool' ? history.slice(0, -1) : history;
}
