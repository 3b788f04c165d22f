import { isRecord } from '../json';
import type { Metadata, ResponsePart } from '../protocol';
import { endInput, requestApproval, showInput, type ToolCall } from './tool-input';
import { type Emit, type NeedsApproval, withProviderMetadata } from './types';

export const OUTCOME_UNKNOWN = 'The tool may have run. Its outcome is unknown.';

function showResult(emit: Emit, call: ToolCall, output: unknown, metadata?: Metadata): void {
  endInput(emit, call);
  // Go streams partial results.
  const detail = metadata?.partial ? { preliminary: true } : withProviderMetadata(metadata);
  emit({ type: 'tool-output-available', toolCallId: call.id, output: output ?? null, ...detail });
}

/** The response to a call that the app has answered is only an echo. */
export function showResponse(emit: Emit, call: ToolCall, { toolResponse, metadata }: ResponsePart): void {
  if (call.confirmation) call.confirmation.forEach(emit);
  else showResult(emit, call, toolResponse.output, metadata);
}

/** Shows a call of a message that holds interrupts: as waiting for the app, or as having run beside them. */
export function showInterrupted(
  emit: Emit,
  call: ToolCall,
  awaitsAnswer: boolean,
  needsApproval: NeedsApproval = [],
): void {
  const { name, input, metadata } = call;
  if (metadata?.interrupt) {
    const interrupt = isRecord(metadata.interrupt) ? metadata.interrupt : true;
    const isApproval =
      typeof needsApproval === 'function'
        ? needsApproval({ toolName: name, input, interrupt })
        : needsApproval.includes(name);
    call.interrupted = true;
    if (isApproval) requestApproval(emit, call);
    else showInput(emit, call, false);
  } else if (awaitsAnswer) {
    showResult(emit, call, metadata?.pendingOutput);
    call.confirmation = [];
  }
}

/** Fails a call that is still streaming or running. An interrupted one was being restarted. */
export function abandon(emit: Emit, { id, confirmation, interrupted }: ToolCall, errorText: string): void {
  if (!confirmation)
    emit({ type: 'tool-output-error', toolCallId: id, errorText: interrupted ? OUTCOME_UNKNOWN : errorText });
}
