import type { UIMessage } from 'ai';
import { findLastSpoken, hasOutput, isQuestion, isToolPart, toolNameOf } from './ui-parts';

export interface ResolvedToolResult {
  toolCallId: string;
  toolName: string;
  input: unknown;
  result: unknown;
}

/** Every tool part that has an output: newest message first, once for each id. */
export function extractResolvedToolResults(messages: UIMessage[]): ResolvedToolResult[] {
  const results = new Map<string, ResolvedToolResult>();
  for (const { parts } of messages.toReversed()) {
    for (const part of parts.filter(isToolPart).filter(hasOutput)) {
      const { toolCallId, input, output } = part;
      if (!results.has(toolCallId))
        results.set(toolCallId, { toolCallId, toolName: toolNameOf(part), input, result: output });
    }
  }
  return [...results.values()];
}

/** The same for the last assistant message alone; empty once the user has said something after it. */
export function currentTurnResolvedTools(messages: UIMessage[]): ResolvedToolResult[] {
  const last = findLastSpoken(messages);
  return last?.role === 'assistant' ? extractResolvedToolResults([last]) : [];
}

export function findLastUserMessage<UI_MESSAGE extends UIMessage>(messages: UI_MESSAGE[]): UI_MESSAGE | undefined {
  return messages.findLast((message) => message.role === 'user');
}

/** Skips user messages that hold nothing but white space. */
export function findLastNonEmptyUserMessage<UI_MESSAGE extends UIMessage>(
  messages: UI_MESSAGE[],
): UI_MESSAGE | undefined {
  return messages.findLast(isQuestion);
}
