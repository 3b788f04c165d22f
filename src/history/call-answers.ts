import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import type { Card } from '../formats/stamp';
import type { ResponsePart } from '../genkit/protocol';
import { OUTCOME_UNKNOWN } from '../translate/tool-card';
import { identityOf, isInterrupt, isToolPart, readRestartMarker, splitSteps, type ToolPart } from './ui-parts';

/** What the screen says about a call. */
type CallAnswer =
  | { kind: 'unanswered' }
  | { kind: 'restart'; resumed: unknown }
  /** `card` is set where the output alone would restore to another state. */
  | { kind: 'response'; output: unknown; card?: Card };

/** A call in the step that the agent waits on. */
export interface OpenCall {
  part: ToolPart;
  answer: CallAnswer;
  /** False for a call that ran beside the interrupts. */
  interrupted: boolean;
}

export const DENIED = { denied: true, message: 'The user denied this call.' };
export const SKIPPED = { skipped: true, message: 'The user skipped this call.' };

/** The calls that the agent waits on. For a message that we did not stream, those of its last step. */
export function findOpenCalls(message: UIMessage): OpenCall[] {
  const { open, restarting } = readAnswerMetadata(message);
  const parts = open ? partsWithIds(message, open) : (splitSteps(message.parts).at(-1) ?? []).filter(isToolPart);
  const marksInterrupts = parts.some(isInterrupt);
  return parts.map((part) => ({
    part,
    answer: answerOf(part, restarting),
    interrupted: isInterrupt(part) || !marksInterrupts,
  }));
}

function partsWithIds({ parts }: UIMessage, ids: string[]): ToolPart[] {
  const byId = new Map(parts.filter(isToolPart).map((part) => [part.toolCallId, part]));
  return ids.flatMap((id) => byId.get(id) ?? []);
}

/** `restarting` lists the restarts that were posted and then stopped, which may have run. */
export function answerOf(part: ToolPart, restarting: string[] = []): CallAnswer {
  const { state, output, errorText = OUTCOME_UNKNOWN, approval } = part;
  const marker = readRestartMarker(part);
  if (state === 'output-denied' || approval?.approved === false) {
    const denial = { ...DENIED, reason: approval?.reason };
    return { kind: 'response', output: denial, card: { state: 'output-denied', approval } };
  }
  if (state === 'output-available' && !marker && !part.preliminary) {
    return { kind: 'response', output, card: output === undefined ? { state } : undefined };
  }
  if (state === 'output-error' || restarting.includes(part.toolCallId)) {
    return { kind: 'response', output: { error: errorText }, card: { state: 'output-error', errorText } };
  }
  if (marker) {
    return { kind: 'restart', resumed: marker.metadata ?? true };
  }
  return approval?.approved ? { kind: 'restart', resumed: { toolApproved: true } } : { kind: 'unanswered' };
}

/** What the model is told about a call that will not run any more. */
export function responseTo({ part, answer }: Pick<OpenCall, 'part' | 'answer'>): ResponsePart {
  return { toolResponse: { ...identityOf(part), output: answer.kind === 'response' ? answer.output : SKIPPED } };
}
