// The answers that a user gives to calls: reading them from cards, and what the model is told of them.

import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import { type CallAnswer, isRerun, type Verdict } from '../formats/command';
import { type Stamp, withStamp } from '../formats/stamp';
import type { CallIdentity } from '../genkit/call-queue';
import type { ResponsePart } from '../genkit/protocol';
import { OUTCOME_UNKNOWN } from '../translate/tool-card';
import { isInterrupt, isToolPart, readRestartMarker, splitSteps, type ToolPart, type UIPart } from './ui-parts';

/** A call in the step that the agent waits on. */
export interface OpenCall {
  part: ToolPart;
  /** Unset until the user has given one. */
  answer: CallAnswer | undefined;
  /** False for a call that ran beside the interrupts. */
  interrupted: boolean;
}

export const SKIP = { kind: 'skip' } as const;
export const SKIPPED = { skipped: true, message: 'The user skipped this call.' };
const DENIED = { denied: true, message: 'The user denied this call.' };

/** The calls that the agent waits on. For a message that we did not stream, those of its last step. */
export function findOpenCalls(message: UIMessage): OpenCall[] {
  const { open, restarting } = readAnswerMetadata(message);
  const parts = open ? partsWithIds(message, open) : (splitSteps(message.parts).at(-1) ?? []).filter(isToolPart);
  const marksInterrupts = parts.some(isInterrupt);
  return parts.map((part) => ({
    part,
    answer: readAnswer(part, restarting),
    interrupted: isInterrupt(part) || !marksInterrupts,
  }));
}

function partsWithIds({ parts }: UIMessage, ids: string[]): ToolPart[] {
  const byId = new Map(parts.filter(isToolPart).map((part) => [part.toolCallId, part]));
  return ids.flatMap((id) => byId.get(id) ?? []);
}

/** `restarting` lists the restarts that were posted and then stopped, which may have run. */
export function readAnswer(part: ToolPart, restarting: string[] = []): CallAnswer | undefined {
  const { state, output, errorText = OUTCOME_UNKNOWN, approval } = part;
  const marker = readRestartMarker(part);
  if (state === 'output-denied' || approval?.approved === false) {
    return { kind: 'deny', reason: approval?.reason };
  }
  if (state === 'output-available' && !marker && !part.preliminary) {
    return { kind: 'output', output };
  }
  if (state === 'output-error' || restarting.includes(part.toolCallId)) {
    const mayHaveRun = state !== 'output-error' || part.resultProviderMetadata?.genkit?.outcome === 'unknown';
    return { kind: 'error', errorText, mayHaveRun };
  }
  if (marker) {
    return { kind: 'restart', resumed: marker.metadata ?? true };
  }
  return approval?.approved ? { kind: 'approve', reason: approval.reason } : undefined;
}

/** How a call ends when the user types past it. Nothing runs then, whatever they had approved. */
export function toVerdict(answer: CallAnswer | undefined): Verdict {
  return !answer || isRerun(answer) ? SKIP : answer;
}

/** What the model gets in place of the tool's result. */
export function toOutput(verdict: Verdict): unknown {
  switch (verdict.kind) {
    case 'output':
      return verdict.output;
    case 'error':
      return { error: verdict.errorText };
    case 'deny':
      return { ...DENIED, reason: verdict.reason };
    case 'skip':
      return SKIPPED;
  }
}

/** The response that is stored for a call which the user has closed. */
export function toResponse({ name, ref }: CallIdentity, verdict: Verdict): ResponsePart {
  const response = { toolResponse: { ...(ref !== undefined && { ref }), name, output: toOutput(verdict) } };
  const stamped = (stamp: Stamp) => withStamp<ResponsePart>(response, stamp);
  switch (verdict.kind) {
    case 'output':
      // A missing output would come back as `null`.
      return verdict.output === undefined ? stamped({ outcome: 'succeeded', card: {} }) : response;
    case 'error':
      return stamped({ outcome: verdict.mayHaveRun ? 'unknown' : 'failed', card: { errorText: verdict.errorText } });
    case 'deny':
      return stamped({ outcome: 'denied', card: { reason: verdict.reason } });
    case 'skip':
      return stamped({ outcome: 'skipped' });
  }
}

/** The card as it was before the user answered it. */
export function withoutAnswer(part: ToolPart): ToolPart {
  const { approval, output: _, errorText: __, ...call } = part;
  const asked = approval
    ? { state: 'approval-requested', approval: { id: approval.id } }
    : { state: 'input-available' };
  // These are the fields that a call has until it is answered.
  return { ...call, ...asked } as ToolPart;
}

/** The card of a call that the user has denied or skipped. */
export function toClosedCard(part: ToolPart, verdict: Verdict): ToolPart {
  if (verdict.kind === 'deny') {
    const approval = { id: part.approval?.id ?? part.toolCallId, approved: false, reason: verdict.reason };
    // The SDK's predicates pass over a card that is `providerExecuted`.
    return { ...withoutAnswer(part), state: 'output-denied', providerExecuted: true, approval } as ToolPart;
  }
  const { callProviderMetadata: metadata } = part;
  return verdict.kind === 'skip'
    ? { ...withoutAnswer(part), callProviderMetadata: { ...metadata, genkit: { ...metadata?.genkit, skipped: true } } }
    : part;
}

/** The message with each of its interrupted calls changed. */
export function mapOpenCalls(message: UIMessage, change: (call: OpenCall) => ToolPart): UIMessage {
  const interrupts = findOpenCalls(message).filter(({ interrupted }) => interrupted);
  const changed = new Map<UIPart, UIPart>(interrupts.map((call) => [call.part, change(call)]));
  return changed.size > 0 ? { ...message, parts: message.parts.map((part) => changed.get(part) ?? part) } : message;
}
