import { isEqualJson, isString } from '../json';
import type { ResponsePart, ToolRequest } from '../protocol';
import { isStreaming, type ToolCall } from './tool-input';

// Which call a request or a response belongs to, given that refs may be missing, late or used again.

interface Identity {
  name: string;
  ref?: string;
}

/** The oldest call with this name and ref; failing that, the oldest of this name where one side has no ref. */
export function findCall<Call extends Identity>(calls: Call[], { name, ref }: Identity): Call | undefined {
  const named = calls.filter((call) => call.name === name);
  return named.find((call) => call.ref === ref) ?? named.find((call) => !call.ref || !ref);
}

/** The call that a streamed request adds to, unless it begins a new one. */
export function findContinued(calls: ToolCall[], { name, ref, input = '' }: ToolRequest): ToolCall | undefined {
  const sameRef = ref && calls.findLast((call) => call.ref === ref && (!name || call.name === name));
  const call = sameRef || calls.at(-1);
  // Go names a call only in its first fragment.
  if (!call || !name) return call;
  if (!sameRef) return isStreaming(call) && call.name === name && !(ref && call.ref) ? call : undefined;
  // Anthropic streams `{}` in place of the input. Other input than before is a second call under the same ref.
  const isRepeat =
    (isString(input) && !input.trim()) || [{}, input].some((same) => isEqualJson(call.input ?? {}, same));
  return isStreaming(call) || isRepeat ? call : undefined;
}

export function findAnswered(calls: ToolCall[], { toolResponse, metadata }: ResponsePart): ToolCall | undefined {
  // On a resume, Genkit marks the results of the calls that had run beside the interrupts.
  const sameKind = calls.filter((call) => !call.interrupted === (metadata?.source === 'pending'));
  return findCall(sameKind, toolResponse) ?? findCall(calls, toolResponse);
}
