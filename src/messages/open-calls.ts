import type { UIMessage } from 'ai';
import { OUTCOME_UNKNOWN } from '../translate/tool-output';
import { restartMarkerOf } from './interrupts';
import type { Card } from './stamp';
import { answerMetadataOf, genkitMetadataOf, isToolPart, splitSteps, type ToolPart } from './ui-parts';

/** A tool call, and what the screen says about it. */
export interface OpenCall {
  part: ToolPart;
  /** False for a call that ran beside the interrupts. */
  interrupted?: boolean;
  /** What the model is told if the call does not run any more. It is `SKIPPED` for a call without a response. */
  output: unknown;
  /** Set if the app asks for a restart. */
  resumed?: unknown;
  /** Set where the output alone would restore to another card. */
  card?: Card;
}

export const SKIPPED = { skipped: true, message: 'The user skipped this call.' };

/** The calls that the agent waits on. For a message that we did not stream, those of its last step. */
export function openCallsOf(message: UIMessage): OpenCall[] {
  const { open } = answerMetadataOf(message);
  const parts = (open ? message.parts : (splitSteps(message.parts).at(-1) ?? [])).filter(isToolPart);
  const calls = open?.flatMap((id) => parts.filter((part) => part.toolCallId === id)) ?? parts;
  return calls.map((part) => ({
    ...readCall(part, message),
    interrupted: isInterrupt(part) || !calls.some(isInterrupt),
  }));
}

export function isInterrupt(part: ToolPart): boolean {
  return !!genkitMetadataOf(part)?.interrupt;
}

export function readCall(part: ToolPart, message: UIMessage): OpenCall {
  const { state, output, errorText = OUTCOME_UNKNOWN, approval } = part;
  const marker = restartMarkerOf(part);
  if (state === 'output-denied' || approval?.approved === false) {
    const denial = { denied: true, message: 'The user denied this call.', reason: approval?.reason };
    return {
      part,
      output: denial,
      card: { state: 'output-denied', approval },
    };
  }
  if (state === 'output-available' && !marker && !part.preliminary) {
    return { part, output, card: output === undefined ? { state } : undefined };
  }
  // A restart that was posted and then stopped may have run.
  if (state === 'output-error' || answerMetadataOf(message).restarting?.includes(part.toolCallId)) {
    return { part, output: { error: errorText }, card: { state: 'output-error', errorText } };
  }
  const resumed = marker ? (marker.metadata ?? true) : approval?.approved && { toolApproved: true };
  return { part, output: SKIPPED, resumed };
}
