import type { UIMessage, UIMessageChunk } from 'ai';
import { fieldsOf } from '../json';
import type { ResumedCall } from '../translate/types';
import type { OpenCall } from './open-calls';
import type { Card } from './stamp';
import {
  answerMetadataOf,
  identityOf,
  isToolPart,
  splitSteps,
  type ToolPart,
  toolNameOf,
  type UIPart,
} from './ui-parts';

export function toResumedCall({ part, interrupted, resumed, card }: OpenCall): ResumedCall {
  const { toolCallId } = part;
  // A denial, or a restart that was stopped, changes its card only when the server has taken it.
  const changes = card && card.state !== part.state ? [outcomeOf(toolCallId, card)] : [];
  const confirmation = resumed === undefined ? changes : undefined;
  return { id: toolCallId, ...identityOf(part), interrupted, confirmation };
}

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
  const { toolCallId, state, input, approval, providerExecuted = false } = part;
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
    return [call, request, response as UIMessageChunk, outcomeOf(toolCallId, { state: 'output-denied' })];
  }
  return state.startsWith('output') ? [call, outcomeOf(toolCallId, part, { providerExecuted })] : [call];
}

/** Each `output-*` state has a chunk of the same name, with the same fields. */
function outcomeOf(toolCallId: string, { state, output, errorText }: Card, flags?: object): UIMessageChunk {
  const outcome = errorText === undefined ? output !== undefined && { output } : { errorText };
  return { type: `tool-${state}`, toolCallId, ...outcome, ...flags } as UIMessageChunk;
}
