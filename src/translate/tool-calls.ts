import { isEqualJson, isRecord, isString } from '../json';
import type { ResponsePart, ToolRequest } from '../protocol';
import { findCall } from './find-call';
import { ToolCall } from './tool-call';
import { type Emit, type NeedsApproval, type ResumedCall, withProviderMetadata } from './types';

export const OUTCOME_UNKNOWN = 'The tool was started, but its outcome is unknown.';

/** Decides which call each request and response belongs to, since refs may be missing, late or used again. */
export class ToolCalls {
  readonly #emit: Emit;
  readonly #newId: (ref: string | undefined) => string;
  /** The current step's calls that have no result yet, oldest first. */
  #waiting: ToolCall[];
  /** The same for earlier steps. */
  #overdue: ToolCall[] = [];

  constructor(emit: Emit, newId: (ref: string | undefined) => string, resumed: ResumedCall[]) {
    this.#emit = emit;
    this.#newId = newId;
    this.#waiting = resumed.map((call) => new ToolCall(emit, call));
  }

  /** The call that a streamed request adds to, if it does not begin a new one. */
  continuedBy(request: ToolRequest): ToolCall | undefined {
    const { name, ref } = request;
    // Go names a call only in its first fragment.
    if (!name) return this.#waiting.findLast((call) => !ref || call.ref === ref);
    const sameRef = ref && this.#waiting.findLast((call) => call.name === name && call.ref === ref);
    if (sameRef) return sameRef.isStreaming || isRepeatOf(sameRef, request) ? sameRef : undefined;
    const last = this.#waiting.at(-1);
    return last?.isStreaming && last.name === name && !(ref && last.ref) ? last : undefined;
  }

  /** Gives a function that pairs each request of a whole message with a call that has been streamed. */
  streamed(): (request: ToolRequest) => ToolCall | undefined {
    let free = [...this.#waiting];
    return (request) => {
      const sameInput = free.filter((call) => isEqualJson(call.input, request.input));
      const found = findCall(sameInput, request) ?? findCall(free, request);
      free = free.filter((call) => call !== found);
      return found;
    };
  }

  add({ name, ref }: { name: string; ref?: string }): ToolCall {
    const call = new ToolCall(this.#emit, { id: this.#newId(ref), name, ref: ref || undefined, interrupted: false });
    this.#waiting.push(call);
    return call;
  }

  answeredBy({ toolResponse, metadata }: ResponsePart): ToolCall | undefined {
    // On a resume, Genkit marks the results of the calls that had run beside the interrupts.
    const sameKind = this.#waiting.filter((call) => call.interrupted !== (metadata?.source === 'pending'));
    return findCall(sameKind, toolResponse) ?? findCall([...this.#waiting, ...this.#overdue], toolResponse);
  }

  respond(call: ToolCall, { toolResponse, metadata }: ResponsePart): void {
    // Go streams partial results.
    const preliminary = metadata?.partial === true;
    if (call.confirmation) {
      call.confirmation.forEach(this.#emit);
    } else {
      call.endInput();
      this.#emit({
        type: 'tool-output-available',
        toolCallId: call.id,
        output: toolResponse.output ?? null,
        ...(preliminary ? { preliminary } : withProviderMetadata(metadata)),
      });
    }
    if (preliminary) return;
    this.#waiting = this.#waiting.filter((other) => other !== call);
    this.#overdue = this.#overdue.filter((other) => other !== call);
  }

  /** Shows an interrupt as waiting for the app. */
  interrupt(call: ToolCall, payload: unknown, needsApproval: NeedsApproval = []): void {
    const interrupt = isRecord(payload) ? payload : true;
    const isApproval =
      typeof needsApproval === 'function'
        ? needsApproval({ toolName: call.name, input: call.input, interrupt })
        : needsApproval.includes(call.name);
    call.interrupted = true;
    if (isApproval) call.requestApproval();
    else call.showInput(call.input, false);
  }

  /** The SDK cannot complete a call's input once its step is over. */
  endStep(): void {
    for (const call of this.#waiting) {
      call.endInput();
      // Not every server echoes an answer; moving on shows that it was taken.
      if (call.confirmation) call.confirmation.forEach(this.#emit);
      else this.#overdue.push(call);
    }
    this.#waiting = [];
  }

  /** Fails the calls that are still streaming or running, except those that `staysOpen` picks. */
  abandon(errorText: string, staysOpen: (call: ToolCall) => boolean): void {
    for (const call of [...this.#overdue, ...this.#waiting]) {
      if (call.confirmation || staysOpen(call)) continue;
      this.#emit({
        type: 'tool-output-error',
        toolCallId: call.id,
        errorText: call.interrupted ? OUTCOME_UNKNOWN : errorText,
      });
    }
    this.#waiting = [];
    this.#overdue = [];
  }
}

/** Tells a request that completes or repeats a call from a second call under the same ref. */
function isRepeatOf(call: ToolCall, { input = '' }: ToolRequest): boolean {
  const isBlank = isString(input) && !input.trim();
  // Anthropic streams `{}` in place of the input.
  return isBlank || isEqualJson(call.input ?? {}, {}) || isEqualJson(call.input, input);
}
