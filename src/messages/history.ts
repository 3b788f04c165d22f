import type { UIMessage } from 'ai';
import type { Message } from '../protocol';
import { readCall } from './open-calls';
import { toResponses } from './resume';
import { signedContentOf } from './to-genkit';
import { isForModel, isToolPart, splitSteps } from './ui-parts';

/** A UI message as valid history: a model message for each step, and a response for each call. */
export function historyOf(message: UIMessage): Message[] {
  const { role, parts } = message;
  const messages =
    role === 'assistant'
      ? splitSteps(parts).flatMap((step): Message[] => [
          { role: 'model', content: step.flatMap(signedContentOf) },
          { role: 'tool', content: toResponses(step.filter(isToolPart).map((part) => readCall(part, message))) },
        ])
      : [{ role, content: parts.filter(isForModel).flatMap(signedContentOf) }];
  return messages.filter(({ content }) => content.length);
}

/** Takes back the responses that `historyOf` gave to calls that are still open. */
export function reopen(history: Message[]): Message[] {
  return history.at(-1)?.role === 'tool' ? history.slice(0, -1) : history;
}
