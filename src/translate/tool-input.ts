import { isString, parseJson } from '../json';
import type { Metadata, ToolRequest } from '../protocol';
import { refOfCallId } from './call-ids';
import { createJsonScanner, isFirstFragment } from './json-fragments';
import { type Emit, type ResumedCall, withProviderMetadata } from './types';

/** One tool card. */
export interface ToolCall extends ResumedCall {
  input?: unknown;
  metadata?: Metadata;
  /** Set while the card is `input-streaming`: the JSON that the SDK has been given. */
  json?: string;
  /** Set once the provider has sent a string fragment. */
  scan?: (fragment: string) => boolean;
}

export function isStreaming(call: ToolCall): boolean {
  return isString(call.json);
}

/** Takes a streamed request: a string fragment, a growing object or the whole input. */
export function streamInput(emit: Emit, call: ToolCall, { input, partial }: ToolRequest): void {
  if (!call.scan && isFirstFragment(input)) {
    call.scan = createJsonScanner();
    startInput(emit, call, true);
  }
  if (call.scan && isString(input ?? '')) {
    if (!isStreaming(call) || !isString(input)) return;
    appendInput(emit, call, input);
    if (call.scan(input)) endInput(emit, call);
    return;
  }
  call.input = input ?? call.input;
  if (!partial) {
    showInput(emit, call, true);
    return;
  }
  // Without its closing marks, each JSON text is nearly always a prefix of the next.
  const json = JSON.stringify(call.input ?? {}).replace(/"?[\]}]*$/, '');
  if (!isString(call.json) || !json.startsWith(call.json)) startInput(emit, call, true);
  appendInput(emit, call, json.slice(call.json?.length));
}

/** OpenAI's plugins never mark the end of the input. */
export function endInput(emit: Emit, call: ToolCall): void {
  if (!isStreaming(call)) return;
  if (call.scan) call.input = parseJson(call.json || '{}') ?? call.json;
  showInput(emit, call, true);
}

/** Without `providerExecuted`, the SDK hands the call to `onToolCall`. */
export function showInput(emit: Emit, call: ToolCall, providerExecuted: boolean): void {
  call.json = undefined;
  emit({ type: 'tool-input-available', ...describe(call, providerExecuted), input: call.input });
}

/** Only a restart of the input can clear `providerExecuted` and not trigger `onToolCall`. */
export function requestApproval(emit: Emit, call: ToolCall): void {
  startInput(emit, call, false);
  appendInput(emit, call, JSON.stringify(call.input));
  call.json = undefined;
  emit({ type: 'tool-approval-request', toolCallId: call.id, approvalId: call.id });
}

function startInput(emit: Emit, call: ToolCall, providerExecuted: boolean): void {
  call.json = '';
  emit({ type: 'tool-input-start', ...describe(call, providerExecuted) });
}

function appendInput(emit: Emit, call: ToolCall, inputTextDelta: string): void {
  if (!inputTextDelta) return;
  call.json += inputTextDelta;
  emit({ type: 'tool-input-delta', toolCallId: call.id, inputTextDelta });
}

function describe({ id, name, ref, metadata }: ToolCall, providerExecuted: boolean) {
  const described = { toolCallId: id, toolName: name, providerExecuted, ...withProviderMetadata(metadata) };
  // Go's Gemini plugin adds the ref after the id has been chosen.
  if (ref && ref !== refOfCallId(id))
    described.providerMetadata = { ...described.providerMetadata, genkitChat: { ref } };
  return described;
}
