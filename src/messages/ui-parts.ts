import type { DynamicToolUIPart, ToolUIPart, UIMessage } from 'ai';
import { fieldsOf, isRecord, isString } from '../json';
import type { Metadata } from '../protocol';
import type { AnswerMetadata } from '../translate/answer-metadata';
import { refOfCallId } from '../translate/call-ids';

export type UIPart = UIMessage['parts'][number];
export type ToolPart = ToolUIPart | DynamicToolUIPart;

export function isToolPart(part: { type: string }): part is ToolPart {
  return part.type.startsWith('tool-') || part.type === 'dynamic-tool';
}

export function toolNameOf(part: ToolPart): string {
  return part.type === 'dynamic-tool' ? part.toolName : part.type.slice('tool-'.length);
}

/** The server's name and ref for a call. */
export function identityOf(part: ToolPart): { ref?: string; name: string } {
  const ref = part.callProviderMetadata?.genkitChat?.ref ?? refOfCallId(part.toolCallId);
  return { ...(isString(ref) && { ref }), name: toolNameOf(part) };
}

export function hasOutput(part: ToolPart): boolean {
  return part.output !== undefined || part.state === 'output-available';
}

/** A part's Genkit metadata, whether the part was streamed or mapped. */
export function genkitMetadataOf(part: UIPart): Metadata | undefined {
  const { callProviderMetadata, providerMetadata = callProviderMetadata, metadata } = fieldsOf(part);
  return [fieldsOf(providerMetadata).genkit, metadata].find(isRecord);
}

/** Empty for a message that we did not stream, and for damaged metadata. */
export function answerMetadataOf({ metadata }: UIMessage): AnswerMetadata {
  const genkit = fieldsOf(fieldsOf(metadata).genkit);
  const { snapshotId, open = [], restarting = [], change } = genkit;
  const { drop, messages, patch } = fieldsOf(change);
  const lists = change ? [open, restarting, messages, patch] : [open, restarting];
  return isString(snapshotId ?? '') && lists.every(Array.isArray) && (!change || Number.isInteger(drop)) ? genkit : {};
}

export function isMessageList(value: unknown): value is UIMessage[] {
  return (
    Array.isArray(value) &&
    value
      .map(fieldsOf)
      .every(({ id, parts }) => isString(id) && Array.isArray(parts) && parts.every((part) => isString(part?.type)))
  );
}

export function isFinishedAnswer(message: UIMessage): boolean {
  return message.role === 'assistant' && answerMetadataOf(message).finished !== false;
}

/** A user message with something for the model in it. */
export function isQuestion({ role, parts }: UIMessage): boolean {
  return role === 'user' && parts.some(isForModel);
}

/** The last answer or question: a nudge does not count. */
export function findLastSpoken(messages: UIMessage[]): UIMessage | undefined {
  return messages.findLast((message) => message.role === 'assistant' || isQuestion(message));
}

export function isForModel(part: UIPart): boolean {
  return part.type === 'text' ? !!part.text.trim() : part.type === 'file' || part.type === 'data-genkit';
}

export function splitSteps(parts: UIPart[]): UIPart[][] {
  const steps: UIPart[][] = [];
  for (const part of parts) {
    if (part.type === 'step-start' || !steps.length) steps.push([]);
    steps.at(-1)?.push(part);
  }
  return steps;
}

export function toolCallIdsOf(messages: UIMessage[]): string[] {
  return messages.flatMap(({ parts }) => parts.filter(isToolPart).map((part) => part.toolCallId));
}
