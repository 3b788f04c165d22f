import { fieldsOf, isRecord } from '../json';
import type { Interrupt } from '../translate/types';
import { genkitMetadataOf, isToolPart, type ToolPart } from './ui-parts';

/** The output that asks for a restart. The marker is the one of `@genkit-ai/vercel-ai`, because apps have it stored. */
export interface RestartInterruptOutput {
  __genkitVercelAiRestart__: true;
  metadata?: unknown;
}

/**
 * An output for `addToolOutput` that runs the interrupted tool again, with `metadata` as its `resumed`.
 * It fits every tool's output type. Until the real output replaces it, `getInterrupt(part)` stays defined.
 */
export function restartInterrupt<Output = unknown>(metadata?: unknown): Output & RestartInterruptOutput {
  const marker: RestartInterruptOutput = {
    __genkitVercelAiRestart__: true,
    ...(metadata !== undefined && { metadata }),
  };
  // The SDK has one type for `addToolOutput` and `part.output`; a union would make every card narrow it.
  return marker as Output & RestartInterruptOutput;
}

export function restartMarkerOf({ output }: ToolPart): { metadata?: unknown } | undefined {
  return fieldsOf(output).__genkitVercelAiRestart__ ? fieldsOf(output) : undefined;
}

/** The interrupt's payload while the call has no outcome; `undefined` for any other part. */
export function getInterrupt(part: { type: string }): Interrupt | undefined {
  if (!isToolPart(part) || !hasNoOutcome(part) || part.providerExecuted) return undefined;
  const interrupt = genkitMetadataOf(part)?.interrupt;
  return isRecord(interrupt) ? interrupt : interrupt ? true : undefined;
}

function hasNoOutcome(part: ToolPart): boolean {
  return !part.state.startsWith('output-') || !!restartMarkerOf(part);
}
