import type { UIMessage, UIMessageChunk } from 'ai';
import { isRecord } from '../protocol';
import type { TranslatorOptions } from '../translate/translator';
import type { ResumedCall } from '../translate/types';
import { type OpenCall, toResumedCall } from './answers';
import { hasNoOutcome } from './interrupts';
import { answerMetadataOf, isToolPart, type ToolPart, toolNameOf, type UIPart } from './ui-parts';

/** An answer that a turn goes on with, and the calls of it that the turn answers. */
export interface Continuation {
  message: UIMessage;
  calls: ResumedCall[];
}

/** Notes the restarts in the message, because after Stop no chunk can record that they may have run. */
export function continuationOf(message: UIMessage, openCalls: OpenCall[]): Continuation {
  const calls = openCalls.map(toResumedCall);
  const metadata = isRecord(message.metadata) ? message.metadata : {};
  const restarts = calls.filter((call) => !call.confirmation).map((call) => call.id);
  const genkit = {
    ...(isRecord(metadata.genkit) && metadata.genkit),
    v: 1,
    open: calls.map((call) => call.id),
    restarting: [...(answerMetadataOf(message).restarting ?? []), ...restarts],
  };
  return { message: { ...message, metadata: { ...metadata, genkit } }, calls };
}

/** The SDK starts from an empty message after a nudge or a reload. `retell` then gives it the parts so far. */
export function translatorOptionsFor(
  { message: { id, metadata, parts }, calls }: Continuation,
  retell: boolean,
): Pick<TranslatorOptions, 'opening' | 'resumed' | 'blocksBefore'> {
  const blocks = parts.filter((part) => part.type === 'text' || part.type === 'reasoning');
  const retold = retell
    ? parts.flatMap((part) => chunksOf(part, String(blocks.findIndex((block) => block === part))))
    : [];
  if (retell && parts.some((part) => part.type === 'step-start')) retold.push({ type: 'finish-step' });
  const firstStep = retold.findIndex((chunk) => chunk.type === 'finish-step');
  return {
    opening: [
      { type: 'start', messageId: id, messageMetadata: metadata },
      ...retold.filter((_, index) => index !== firstStep),
    ],
    resumed: calls,
    blocksBefore: blocks.length,
  };
}

function chunksOf(part: UIPart, id: string): UIMessageChunk[] {
  if (isToolPart(part)) return toolChunksOf(part);
  if (part.type === 'step-start') return [{ type: 'finish-step' }, { type: 'start-step' }];
  if (part.type !== 'text' && part.type !== 'reasoning') return [{ ...part }];
  return [
    { type: `${part.type}-start`, id, providerMetadata: part.providerMetadata },
    { type: `${part.type}-delta`, id, delta: part.text },
    { type: `${part.type}-end`, id },
  ];
}

function toolChunksOf(part: ToolPart): UIMessageChunk[] {
  const { toolCallId, input, approval, providerExecuted = false } = part;
  // As `providerExecuted`, the call does not reach `onToolCall` a second time.
  const chunks: UIMessageChunk[] = [
    {
      type: 'tool-input-available',
      toolCallId,
      toolName: toolNameOf(part),
      input,
      providerExecuted: true,
      providerMetadata: part.callProviderMetadata,
    },
  ];
  if (part.state === 'output-denied' || approval?.approved === false) {
    const { id: approvalId = toolCallId, reason } = approval ?? {};
    // `ai` 7 knows this chunk. `ai` 6 skips it, and has no way to replay an approval's answer.
    const response = {
      type: 'tool-approval-response',
      approvalId,
      approved: false,
      reason,
    } as unknown as UIMessageChunk;
    chunks.push({ type: 'tool-approval-request', toolCallId, approvalId }, response, {
      type: 'tool-output-denied',
      toolCallId,
    });
  } else if (part.state === 'output-error') {
    chunks.push({ type: 'tool-output-error', toolCallId, errorText: part.errorText, providerExecuted });
  } else if (!hasNoOutcome(part) || part.output) {
    chunks.push({ type: 'tool-output-available', toolCallId, output: part.output, providerExecuted });
  }
  return chunks;
}
