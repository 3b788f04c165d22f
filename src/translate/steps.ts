import type { UIMessageChunk } from 'ai';
import { isRequest, isResponse, type ModelChunk, type Part, type RequestPart, type ResponsePart } from '../protocol';
import { createBlocks } from './blocks';
import { createCallIds } from './call-ids';
import { attachmentOf, kindOf } from './content';
import { findAnswered, findCall, findContinued } from './find-call';
import { isServerToolDump, sourcesOf } from './sources';
import { endInput, showInput, streamInput, type ToolCall } from './tool-input';
import { abandon, showInterrupted, showResponse } from './tool-output';
import { type Emit, type NeedsApproval, type ResumedCall, withProviderMetadata } from './types';
import { nothingStreamed, unstreamedOf } from './unstreamed';

export interface StepsOptions {
  answerId: string;
  /** The chat's tool call ids. New ones are added to it. */
  takenIds: Set<string>;
  needsApproval?: NeedsApproval;
  resumed?: ResumedCall[];
}

/** The body of an answer. A step is one model message together with its tools' results. */
export function createSteps(emit: Emit, { answerId, takenIds, needsApproval, resumed = [] }: StepsOptions) {
  const blocks = createBlocks(emit);
  const newCallId = createCallIds(answerId, takenIds);
  const sources = new Map<string, UIMessageChunk>();
  // Calls without a result, oldest first: those of this step, and those of earlier ones.
  let waiting: ToolCall[] = resumed.map((call) => ({ ...call }));
  let overdue: ToolCall[] = [];
  let streamed = nothingStreamed();
  let messageIndex: number | undefined;
  // Interrupts wait for the result, so that a replay after a dropped connection never runs a client tool again.
  let announced: Part[] = [];
  // A step opens with its first visible part.
  let isOpen = false;
  // Results have come, so the model's next part begins a new step.
  let isOver = true;
  // The SDK's auto-resend looks at the last step. Even an empty reply needs one, or the answers before it go for ever.
  let owesStep = true;

  function addChunk({ role, index = messageIndex, content }: ModelChunk): void {
    if (role === 'user' || role === 'system') return;
    let hasResults = false;
    for (const part of content ?? []) {
      if (isResponse(part)) {
        addResponse(part);
        hasResults ||= !part.metadata?.partial;
      } else if (role === 'tool' || part.metadata?.interrupt) {
        if (isRequest(part)) announced.push(part);
      } else {
        if (isOver || index !== (messageIndex ?? index)) next();
        messageIndex = index;
        addPart(part);
      }
    }
    isOver ||= hasResults;
  }

  /** Adds what the stream left out of a model message. If it holds interrupts, gives the ids of all its calls. */
  function addMessage(content: Part[]): string[] {
    const parts = content.some(isRequest) ? content : [...content, ...announced];
    announced = [];
    if (isOver && parts.length) next();

    const calls: ToolCall[] = [];
    for (const part of unstreamedOf(parts, streamed, waiting.length)) {
      if (isRequest(part))
        calls.push(
          completeCall(
            part,
            waiting.filter((call) => !calls.includes(call)),
          ),
        );
      else addPart(part);
    }
    const awaitsAnswer = parts.some(({ metadata }) => metadata?.interrupt);
    for (const call of calls) showInterrupted(emit, call, awaitsAnswer, needsApproval);
    return calls.some((call) => call.interrupted) ? calls.map((call) => call.id) : [];
  }

  /** Ends the model's message. `isResume` tells that what follows came in a request of its own. */
  function next(isResume = false): void {
    for (const call of waiting) {
      // The SDK cannot complete a call's input once its step is over.
      endInput(emit, call);
      // Not every server echoes an answer; moving on shows that it was taken.
      if (call.confirmation) call.confirmation.forEach(emit);
      else overdue.push(call);
    }
    closeStep();
    waiting = [];
    streamed = nothingStreamed();
    messageIndex = undefined;
    isOver = false;
    owesStep ||= isResume;
  }

  function finish(open: string[]): void {
    next();
    overdue = overdue.filter((call) => !open.includes(call.id));
    cancel();
  }

  /** Fails the calls that are still streaming or running. Only after an error does the SDK not send by itself. */
  function cancel(errorText?: string): void {
    if (owesStep && !errorText) openStep();
    for (const call of [...overdue, ...waiting]) abandon(emit, call, errorText ?? 'The turn ended without a result.');
    closeStep();
  }

  function addPart(part: Part): void {
    const { metadata } = part;
    const kind = kindOf(part);
    if (metadata) for (const source of sourcesOf(part)) sources.set(source.sourceId, source);
    if (isServerToolDump(part)) {
      blocks.close();
    } else if (kind === 'text' || kind === 'reasoning') {
      const delta = part[kind] ?? '';
      if (delta) openStep();
      streamed[kind] += delta;
      blocks.add(kind, delta, metadata);
    } else if (isRequest(part)) {
      const { toolRequest } = part;
      const call = findContinued(waiting, toolRequest) ?? (toolRequest.name && addCall(toolRequest));
      if (!call) return;

      update(call, part);
      streamInput(emit, call, toolRequest);
    } else if (kind) {
      beginPart();
      streamed[kind]++;
      emit({ ...attachmentOf(part), ...(part.media && withProviderMetadata(metadata)) });
    }
  }

  function completeCall(part: RequestPart, candidates: ToolCall[]): ToolCall {
    const call = findCall(candidates, part.toolRequest) ?? addCall(part.toolRequest);
    call.input = part.toolRequest.input;
    update(call, part);
    showInput(emit, call, true);
    return call;
  }

  function addResponse(part: ResponsePart): void {
    let call = findAnswered(waiting, part) ?? findAnswered(overdue, part);
    if (!call) {
      // A model that does not stream sends no request.
      if (isOver) next();
      call = addCall(part.toolResponse);
      call.input = {};
      showInput(emit, call, true);
    }
    blocks.close();
    showResponse(emit, call, part);
    if (part.metadata?.partial) return;
    waiting = waiting.filter((other) => other !== call);
    overdue = overdue.filter((other) => other !== call);
  }

  function addCall({ name, ref }: { name: string; ref?: string }): ToolCall {
    const call = { id: newCallId(ref), name, ref };
    beginPart();
    waiting.push(call);
    return call;
  }

  function beginPart(): void {
    openStep();
    blocks.close();
  }

  function openStep(): void {
    if (!isOpen) emit({ type: 'start-step' });
    isOpen = true;
    owesStep = false;
  }

  function closeStep(): void {
    if (!isOpen && !sources.size) return;
    beginPart();
    sources.forEach(emit);
    sources.clear();
    isOpen = false;
    emit({ type: 'finish-step' });
  }

  return { addChunk, addMessage, next, finish, cancel };
}

function update(call: ToolCall, { toolRequest, metadata }: RequestPart): void {
  call.ref ||= toolRequest.ref;
  // A stored interrupt that has been answered gets the metadata that it had on the screen.
  const { resolvedInterrupt: interrupt, ...rest } = metadata ?? {};
  if (metadata) call.metadata = { ...call.metadata, ...rest, ...(!!interrupt && { interrupt }) };
}
