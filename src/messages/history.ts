import type { UIMessage } from 'ai';
import type { Message, Part } from '../protocol';
import { readCall } from './open-calls';
import { toResponses } from './resume';
import { toGenkitMessage, toGenkitParts } from './to-genkit';
import { genkitMetadataOf, isForModel, isToolPart, splitSteps, type UIPart } from './ui-parts';

/** A UI message as valid history: a model message for each step, and a response for each call. */
export function historyOf(message: UIMessage): Message[] {
  if (message.role !== 'assistant') {
    const mapped = toGenkitMessage({ ...message, parts: message.parts.filter(isForModel) });
    return mapped.content.length ? [mapped] : [];
  }

  return splitSteps(message.parts).flatMap((step) => {
    const responses = toResponses(step.filter(isToolPart).map((part) => readCall(part, message)));
    const messages: Message[] = [
      { role: 'model', content: step.flatMap(modelContentOf) },
      { role: 'tool', content: responses },
    ];
    return messages.filter(({ content }) => content.length);
  });
}

/** Takes back the responses that `historyOf` gave to calls that are still open. */
export function reopen(history: Message[]): Message[] {
  return history.at(-1)?.role === 'tool' ? history.slice(0, -1) : history;
}

function modelContentOf(part: UIPart): Part[] {
  const [content] = toGenkitParts(part);
  const metadata = genkitMetadataOf(part);
  // Anthropic streams an empty signature, and refuses reasoning that comes back with it.
  if (!content || metadata?.thoughtSignature === '') return [];
  return [metadata ? { ...content, metadata } : content];
}
