import type { Interrupt } from '../translate/needs-approval';
import { fieldsOf, isRecord } from '../util/json';
import { isToolPart, readGenkitMetadata, type ToolPart } from './ui-parts';

/** The output that asks for a restart. The marker is the one of `@genkit-ai/vercel-ai`, because apps have it stored. */
export interface RestartInterruptOutput {
  __genkitVercelAiRestart__: true;
  metadata?: unknown;
}

/**
 * An output for `addToolOutput` that runs the interrupted tool again. It fits every tool's output type.
 * Until the real output replaces it, `getInterrupt(part)` stays defined.
 *
 * @param metadata What the tool gets as `resumed`. The default is `true`.
 * @example
 * addToolOutput({ tool: 'transfer', toolCallId, output: restartInterrupt({ pin }) });
 */
export function restartInterrupt<Output = unknown>(metadata?: unknown): Output & RestartInterruptOutput {
  const marker: RestartInterruptOutput = {
    __genkitVercelAiRestart__: true,
    ...(metadata !== undefined && { metadata }),
  };
  // The SDK has one type for `addToolOutput` and `part.output`; a union would make every card narrow it.
  return marker as Output & RestartInterruptOutput;
}

export function readRestartMarker({ output }: ToolPart): { metadata?: unknown } | undefined {
  return fieldsOf(output).__genkitVercelAiRestart__ ? fieldsOf(output) : undefined;
}

/**
 * What the tool passed to `interrupt()`, or `true` if it passed nothing, for as long as the call has no outcome.
 * For any other part it is `undefined`.
 *
 * @example
 * const openCalls = message.parts.filter(getInterrupt);
 */
export function getInterrupt(part: { type: string }): Interrupt | undefined {
  if (!isToolPart(part) || hasOutcome(part) || part.providerExecuted) {
    return undefined;
  }
  const interrupt = readGenkitMetadata(part)?.interrupt;
  if (isRecord(interrupt)) {
    return interrupt;
  }
  return interrupt ? true : undefined;
}

function hasOutcome(part: ToolPart): boolean {
  return part.state.startsWith('output-') && !readRestartMarker(part);
}
