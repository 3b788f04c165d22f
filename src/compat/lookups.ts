import type { UIMessage } from 'ai';
import { findLastAnswerOrQuestion, isQuestion } from '../history/ui-messages';
import { hasOutput, isToolPart, toolNameOf } from '../history/ui-parts';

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
