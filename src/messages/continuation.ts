import type { UIMessage, UIMessageChunk } from 'ai';
import { fieldsOf } from '../json';
import type { ResumedCall } from '../translate/types';
import { answerMetadataOf, isToolPart, splitSteps, type ToolPart, toolNameOf, type UIPart } from './ui-parts';

/** Notes the restarts in the message, because after Stop no chunk can record that they may have run. */
export function markContinued(message: UIMessage, calls: ResumedCall[]): UIMessage {
  const before = answerMetadataOf(message);
  const restarts = calls.filter((call) => !call.confirmation).map((call) => call.id);
  const open = calls.map((call) => call.id);
  const genkit = { ...before, v: 1, open, restarting: restarts.concat(before.restarting ?? []) };
  return { ...message, metadata: { ...fieldsOf(message.metadata), genkit } };
}

/** The SDK starts from an empty message after a nudge or a reload. `retell` then gives it the parts so far. */
export function openingOf({ id, metadata, parts }: UIMessage, retell: boolean): UIMessageChunk[] {
  const steps = retell ? splitSteps(parts) : [];
  return [
    { type: 'start', messageId: id, messageMetadata: metadata },
    ...steps.flatMap((step): UIMessageChunk[] => [...step.flatMap(chunksOf), { type: 'finish-step' }]),
  ];
}

function chunksOf(part: UIPart, index: number): UIMessageChunk[] {
  if (isToolPart(part)) return toolChunksOf(part);
  if (part.type === 'step-start') return [{ type: 'start-step' }];
  if (part.type !== 'text' && part.type !== 'reasoning') return [{ ...part }];
  const { type, text, providerMetadata } = part;
  const id = `${index}`;
  return [
    { type: `${type}-start`, id, providerMetadata },
    { type: `${type}-delta`, id, delta: text },
    { type: `${type}-end`, id },
  ];
}

function toolChunksOf(part: ToolPart): UIMessageChunk[] {
  const { toolCallId, state, input, output, errorText, approval, providerExecuted = false } = part;
  // As `providerExecuted`, the call does not reach `onToolCall` a second time.
  const call: UIMessageChunk = {
    type: 'tool-input-available',
    toolCallId,
    toolName: toolNameOf(part),
    input,
    providerExecuted: true,
    providerMetadata: part.callProviderMetadata,
  };
  if (approval && (state === 'output-denied' || approval.approved === false)) {
    const { id: approvalId, reason } = approval;
    // `ai` 7 knows this chunk. `ai` 6 skips it, and has no way to replay an approval's answer.
    const response: unknown = { type: 'tool-approval-response', approvalId, approved: false, reason };
    const request = { type: 'tool-approval-request', toolCallId, approvalId } as const;
    return [call, request, response as UIMessageChunk, { type: 'tool-output-denied', toolCallId }];
  }
  if (state === 'output-error') return [call, { type: 'tool-output-error', toolCallId, errorText, providerExecuted }];
  return state === 'output-available'
    ? [call, { type: 'tool-output-available', toolCallId, output, providerExecuted }]
    : [call];
}
