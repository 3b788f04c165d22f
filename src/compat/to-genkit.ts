import type { UIMessage } from 'ai';
import type { MessageData, Part } from 'genkit';
import { toContent } from '../history/content';
import { findLastAnswerOrQuestion, isQuestion } from '../history/ui-messages';
import { hasOutput, identityOf, isToolPart, toolNameOf, type UIPart } from '../history/ui-parts';
import { fieldsOf, isRecord } from '../util/json';

/**
 * Maps one UI part to Genkit parts. A tool part with an output gives its request and its response. Steps, sources and
 * the app's own `data-*` parts give none.
 */
export function mapUIPartToGenkit(part: UIPart): Part[] {
  const parts = toContent(part);
  if (isToolPart(part) && hasOutput(part)) {
    parts.push({ toolResponse: { ...identityOf(part), output: part.output } });
  }
  const { metadata } = fieldsOf(part);
  // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
  return parts.map((content) => (isRecord(metadata) ? { ...content, metadata } : content)) as Part[];
}

/**
 * Maps one UI message to one Genkit message. For a history that a model accepts, use `toGenerateOptions`.
 *
 * @example
 * mapUIMessageToGenkit({ id: '1', role: 'user', parts: [{ type: 'text', text: 'Hi' }] });
 * // { role: 'user', content: [{ text: 'Hi' }] }
 */
export function mapUIMessageToGenkit({ role, parts }: UIMessage): MessageData {
  const content = parts.flatMap(mapUIPartToGenkit);
  if (role === 'assistant') {
    return { role: 'model', content };
  }
  return { role: role === 'system' ? role : 'user', content };
}

/** A tool call on the screen, together with its output. */
export interface ResolvedToolResult {
  toolCallId: string;
  toolName: string;
  input: unknown;
  result: unknown;
}

/** Every tool part that has an output: newest message first, once for each id. */
export function extractResolvedToolResults(messages: UIMessage[]): ResolvedToolResult[] {
  const results = new Map<string, ResolvedToolResult>();
  for (const { parts } of [...messages].reverse()) {
    for (const part of parts.filter(isToolPart).filter(hasOutput)) {
      const { toolCallId, input, output } = part;
      if (!results.has(toolCallId)) {
        results.set(toolCallId, { toolCallId, toolName: toolNameOf(part), input, result: output });
      }
    }
  }
  return [...results.values()];
}

/** The tool parts of the last assistant message that have an output. Empty once the user has said something after it. */
export function currentTurnResolvedTools(messages: UIMessage[]): ResolvedToolResult[] {
  const last = findLastAnswerOrQuestion(messages);
  return last?.role === 'assistant' ? extractResolvedToolResults([last]) : [];
}

/** The last user message, even an empty one. */
export function findLastUserMessage<UI_MESSAGE extends UIMessage>(messages: UI_MESSAGE[]): UI_MESSAGE | undefined {
  return messages.findLast((message) => message.role === 'user');
}

/** The last user message that holds a file, or text other than white space. */
export function findLastNonEmptyUserMessage<UI_MESSAGE extends UIMessage>(
  messages: UI_MESSAGE[],
): UI_MESSAGE | undefined {
  return messages.findLast(isQuestion);
}
