import type { DynamicToolUIPart, ToolUIPart, UIMessage } from 'ai';
import { refOfCallId } from '../formats/call-note';
import type { CallIdentity } from '../genkit/call-queue';
import type { Metadata, ToolRequest } from '../genkit/protocol';
import type { Interrupt } from '../translate/needs-approval';
import { fieldsOf, isRecord, isString } from '../util/json';

export type UIPart = UIMessage['parts'][number];
export type ToolPart = ToolUIPart | DynamicToolUIPart;

export function isToolPart(part: { type: string }): part is ToolPart {
  return part.type.startsWith('tool-') || part.type === 'dynamic-tool';
}

export function toolNameOf(part: ToolPart): string {
  return part.type === 'dynamic-tool' ? part.toolName : part.type.slice('tool-'.length);
}

/** The server's name and ref for a call. */
export function identityOf(part: ToolPart): CallIdentity {
  const ref = part.callProviderMetadata?.genkitChat?.ref ?? refOfCallId(part.toolCallId);
  return { ...(isString(ref) && { ref }), name: toolNameOf(part) };
}

/** The request as the server has it. */
export function requestOf(part: ToolPart): ToolRequest {
  const noInput = part.callProviderMetadata?.genkitChat?.noInput;
  if (noInput === 'absent') {
    return identityOf(part);
  }
  return { ...identityOf(part), input: noInput === 'null' ? null : part.input };
}

export function hasOutput(part: ToolPart): boolean {
  return part.output !== undefined || part.state === 'output-available';
}

export function isInterrupt(part: ToolPart): boolean {
  return Boolean(readGenkitMetadata(part)?.interrupt);
}

/** A part's Genkit metadata, whether the part was streamed or mapped. */
export function readGenkitMetadata(part: UIPart): Metadata | undefined {
  const { callProviderMetadata, providerMetadata = callProviderMetadata, metadata } = fieldsOf(part);
  return [fieldsOf(providerMetadata).genkit, metadata].find(isRecord);
}

export function isForModel(part: UIPart): boolean {
  if (part.type === 'text') {
    return isString(part.text) && part.text.trim() !== '';
  }
  return part.type === 'file' || part.type === 'data-genkit';
}

export function splitSteps(parts: UIPart[]): UIPart[][] {
  const steps: UIPart[][] = [];
  for (const part of parts) {
    if (part.type === 'step-start' || steps.length === 0) {
      steps.push([]);
    }
    steps.at(-1)?.push(part);
  }
  return steps;
}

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

export function readRestartMarker({ output }: { output?: unknown }): { metadata?: unknown } | undefined {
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
