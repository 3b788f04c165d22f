import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import { isForModel, isToolPart } from './ui-parts';

/** An answer that the agent remembers. Genkit's own route keeps none that was stopped or failed. */
export function isKeptAnswer(message: UIMessage): boolean {
  if (message.role !== 'assistant') {
    return false;
  }
  const { finished = true, chatServer = false } = readAnswerMetadata(message);
  return finished || chatServer;
}

/** A user message with something for the model in it. */
export function isQuestion({ role, parts }: UIMessage): boolean {
  return role === 'user' && parts.some(isForModel);
}

export function hasFiles({ parts }: UIMessage): boolean {
  return parts.some(({ type }) => type === 'file');
}

/** The question without its files, if anything is left of it. */
export function withoutFiles(question: UIMessage): UIMessage[] {
  return [{ ...question, parts: question.parts.filter(({ type }) => type !== 'file') }].filter(isQuestion);
}

/** The last answer or question. An empty user message is neither. */
export function findLastAnswerOrQuestion(messages: UIMessage[]): UIMessage | undefined {
  return messages.findLast((message) => message.role === 'assistant' || isQuestion(message));
}

export function listToolCallIds(messages: UIMessage[]): string[] {
  return messages.flatMap(({ parts }) => parts.filter(isToolPart).map((part) => part.toolCallId));
}

/** The assistant messages that the app put before the first question. */
export function findGreeting(messages: UIMessage[]): UIMessage[] {
  const firstQuestion = messages.findIndex(({ role }) => role === 'user');
  return messages
    .slice(0, firstQuestion < 0 ? undefined : firstQuestion)
    .filter((message) => message.role === 'assistant' && !readAnswerMetadata(message).v && !isRestoredId(message.id));
}

/** The id of a stored message that carries none of ours. */
export function restoredId(index: number): string {
  return `restored-${index}`;
}

export function isRestoredId(id: string): boolean {
  return /^restored-\d+$/.test(id);
}

/** The greeting that goes with a chat's first question. `earlier` are the messages before a question. */
export function findUnstoredGreeting(earlier: UIMessage[]): UIMessage[] | undefined {
  const greeting = earlier.some(({ role }) => role === 'user') ? [] : findGreeting(earlier);
  return greeting.length > 0 ? greeting : undefined;
}
