// What the translator needs for a turn that goes on in an answer that is already on the screen.

import type { UIMessage, UIMessageChunk } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import { isRerun } from '../formats/command';
import type { ResumedCall, TurnRecord } from '../formats/turn-record';
import { sinceAi7 } from '../translate/chunks';
import { toErrorChunk } from '../translate/tool-card';
import type { TranslatorOptions } from '../translate/translator';
import { fieldsOf } from '../util/json';
import type { OpenCall } from './call-answers';
import type { Continuation } from './next-turn';
import { identityOf, isToolPart, splitSteps, type ToolPart, toolNameOf, type UIPart } from './ui-parts';

export function recordOfContinuation({
  answer,
  calls,
}: Pick<Continuation, 'answer' | 'calls'>): Pick<TurnRecord, 'continued' | 'resumed'> {
  const resumed = calls.map((call) => toResumedCall(call, answer));
  return { continued: withRestartsNoted(answer, resumed), resumed };
}

function toResumedCall({ part, interrupted, answer }: OpenCall, { parts }: UIMessage): ResumedCall {
  const toolCallId = part.toolCallId;
  const call = { id: toolCallId, ...identityOf(part), interrupted, ...(part.approval && { isApproval: true }) };
  if (!answer || isRerun(answer)) {
    return call;
  }
  // A denial, or a restart that was stopped, changes its card only when the server has taken it.
  if (answer.kind === 'deny' && part.state !== 'output-denied') {
    // The SDK looks for a card's input in the last step alone, and would make a second card in a new one.
    const asServerCall = parts.at(-1)?.type === 'step-start' ? [] : toRunningChunks(part).slice(-1);
    return { ...call, confirmation: [...asServerCall, { type: 'tool-output-denied', toolCallId }] };
  }
  const wasStopped = answer.kind === 'error' && part.state !== 'output-error';
  return { ...call, confirmation: wasStopped ? [toErrorChunk(toolCallId, 'unknown')] : [] };
}

/** After Stop no chunk can record that a restart may have run. The chat server keeps track of that itself. */
function withRestartsNoted(answer: UIMessage, calls: ResumedCall[]): UIMessage {
  const before = readAnswerMetadata(answer);
  const restarts = before.chatServer ? [] : calls.filter(({ confirmation }) => !confirmation).map(({ id }) => id);
  const genkit = {
    ...before,
    v: 1,
    open: calls.map(({ id }) => id),
    restarting: [...restarts, ...(before.restarting ?? [])],
  };
  return { ...answer, metadata: { ...fieldsOf(answer.metadata), genkit } };
}

/** After an empty user message or a reload the SDK starts from an empty message, so it has to be given the parts again. */
export function toTranslatorOptions(
  { answerId, takenIds, continued, resumed }: Pick<TurnRecord, 'answerId' | 'takenIds' | 'continued' | 'resumed'>,
  { startsEmpty }: { startsEmpty: boolean },
): TranslatorOptions {
  const options = { answerId, takenIds: new Set(takenIds), resumed };
  if (!continued) {
    return options;
  }
  const start = { type: 'start', messageId: continued.id, messageMetadata: continued.metadata } as const;
  const steps = startsEmpty ? splitSteps(continued.parts) : [];
  const firstChunks = [
    start,
    ...steps.flatMap((step): UIMessageChunk[] => [...step.flatMap(toChunks), { type: 'finish-step' }]),
  ];
  // Only the answers to calls need a step after them. Going on from an answer that was cut short may add nothing.
  const withoutEmptyStep = resumed?.length ? 'awaited' : 'closed';
  const stepState = continued.parts.at(-1)?.type === 'step-start' ? 'open' : withoutEmptyStep;
  return { ...options, firstChunks, stepState };
}

function toChunks(part: UIPart, index: number): UIMessageChunk[] {
  if (isToolPart(part)) {
    return toToolChunks(part);
  }
  if (part.type === 'step-start') {
    return [{ type: 'start-step' }];
  }
  if (part.type !== 'text' && part.type !== 'reasoning') {
    return [{ ...part }];
  }
  const { type, text, providerMetadata } = part;
  const id = String(index);
  return [
    { type: `${type}-start`, id, providerMetadata },
    { type: `${type}-delta`, id, delta: text },
    { type: `${type}-end`, id },
  ];
}

function toToolChunks(part: ToolPart): UIMessageChunk[] {
  const { toolCallId, state, approval, providerExecuted = false } = part;
  const call = toRunningChunks(part);
  if (state === 'output-denied' || approval?.approved === false) {
    // `ai` 6 has no way to replay an approval's answer, so there the card comes back without it.
    const approvalId = approval?.id ?? toolCallId;
    const response = sinceAi7({
      type: 'tool-approval-response',
      approvalId,
      approved: false,
      reason: approval?.reason,
    });
    return [
      ...call,
      { type: 'tool-approval-request', toolCallId, approvalId },
      response,
      { type: 'tool-output-denied', toolCallId },
    ];
  }
  if (state === 'output-error') {
    const { errorText, resultProviderMetadata: providerMetadata } = part;
    return [...call, { type: 'tool-output-error', toolCallId, errorText, providerExecuted, providerMetadata }];
  }
  if (state === 'output-available') {
    return [...call, { type: 'tool-output-available', toolCallId, output: part.output, providerExecuted }];
  }
  return call;
}

/** Shows a call with no outcome. As `providerExecuted`, it does not reach `onToolCall` a second time. */
export function toRunningChunks(part: ToolPart): UIMessageChunk[] {
  const call = { toolCallId: part.toolCallId, toolName: toolNameOf(part), providerExecuted: true };
  return [
    { type: 'tool-input-start', ...call },
    { type: 'tool-input-available', ...call, input: part.input, providerMetadata: part.callProviderMetadata },
  ];
}
