import type { UIMessageChunk } from 'ai';
import { isRequest, isResponse, type ModelChunk, type Part, type RequestPart, type ResponsePart } from '../protocol';
import { Blocks } from './blocks';
import { createCallIds } from './call-ids';
import { attachmentOf, kindOf } from './content';
import { isServerToolDump, sourcesOf } from './sources';
import { StreamedContent } from './streamed-content';
import type { ToolCall } from './tool-call';
import { ToolCalls } from './tool-calls';
import { type Emit, type NeedsApproval, type ResumedCall, withProviderMetadata } from './types';

export interface StepsOptions {
  messageId: string;
  /** The chat's tool call ids. New ones are added to it. */
  takenIds: Set<string>;
  needsApproval?: NeedsApproval;
  resumed?: ResumedCall[];
}

/** The body of an answer. A step is one model message together with its tools' results. */
export class Steps {
  /** The calls of the last whole message, in its order, if any of them is an interrupt. */
  interruptedCalls: string[] = [];
  /**
   * True until a step has opened in this request. The SDK's auto-resend looks at the last step,
   * so even an empty reply needs one, or the answers before it would be sent for ever.
   */
  owesStep = true;

  readonly #emit: Emit;
  readonly #blocks: Blocks;
  readonly #calls: ToolCalls;
  readonly #needsApproval: NeedsApproval | undefined;
  #isOpen = false;
  /** The model's message is over, so its next part begins a new step. */
  #isOver = true;
  #index: number | undefined;
  #streamed = new StreamedContent();
  #sources = new Map<string, UIMessageChunk>();
  /** Interrupts wait for the result, so that a replay after a dropped connection never runs a client tool again. */
  #announced: Part[] = [];

  constructor(emit: Emit, { messageId, takenIds, needsApproval, resumed = [] }: StepsOptions) {
    this.#emit = emit;
    this.#blocks = new Blocks(emit);
    this.#calls = new ToolCalls(emit, createCallIds(messageId, takenIds), resumed);
    this.#needsApproval = needsApproval;
  }

  addChunk({ role, index, content }: ModelChunk): void {
    if (role === 'user' || role === 'system') return;
    let hasResults = false;
    for (const part of content ?? []) {
      if (isResponse(part)) {
        this.#addResponse(part);
        hasResults ||= !part.metadata?.partial;
      } else if (role === 'tool' || part.metadata?.interrupt) {
        if (isRequest(part)) this.#announced.push(part);
      } else {
        if (this.#isOver || (index ?? this.#index) !== (this.#index ?? index)) this.beginMessage();
        this.#index = index ?? this.#index;
        this.#addPart(part);
      }
    }
    this.#isOver ||= hasResults;
  }

  /** Adds what the stream left out of the current model message, and opens its interrupts. */
  completeMessage(content: Part[] = []): void {
    const parts = content.some(isRequest) ? content : [...content, ...this.#announced];
    this.#announced = [];
    if (!parts.length) return;
    if (this.#isOver) this.beginMessage();

    const takeStreamed = this.#calls.streamed();
    const requests: [RequestPart, ToolCall][] = [];
    for (const part of this.#streamed.missingFrom(parts)) {
      if (isRequest(part)) requests.push([part, this.#completeRequest(part, takeStreamed(part.toolRequest))]);
      else this.#addPart(part);
    }

    const isOpen = requests.some(([{ metadata }]) => metadata?.interrupt);
    for (const [{ metadata }, call] of requests) {
      const interrupt = metadata?.interrupt || metadata?.resolvedInterrupt;
      if (interrupt) {
        this.#calls.interrupt(call, interrupt, this.#needsApproval);
      } else if (isOpen) {
        // It ran beside the interrupts. Its response, should one follow, only repeats this.
        this.#emit({ type: 'tool-output-available', toolCallId: call.id, output: metadata?.pendingOutput ?? null });
        call.confirmation = [];
      }
    }
    this.interruptedCalls = requests.some(([, call]) => call.interrupted) ? requests.map(([, call]) => call.id) : [];
  }

  /** Closes the step. The next one opens with its first visible part. */
  beginMessage(): void {
    this.#calls.endStep();
    this.#closeStep();
    this.#isOver = false;
    this.#index = undefined;
    this.#streamed = new StreamedContent();
    this.interruptedCalls = [];
  }

  openOwedStep(): void {
    if (this.owesStep) this.#openStep();
  }

  finish(): void {
    this.openOwedStep();
    this.#calls.endStep();
    this.#calls.abandon('The turn ended without a result.', (call) => this.interruptedCalls.includes(call.id));
    this.#closeStep();
  }

  /** `mayHaveRun` is false for a request that was refused, whose restarts can be sent again. */
  cutShort(errorText: string, mayHaveRun: boolean): void {
    this.#calls.abandon(errorText, () => !mayHaveRun);
    this.#closeStep();
  }

  #addPart(part: Part): void {
    if (part.metadata) for (const source of sourcesOf(part)) this.#sources.set(source.sourceId, source);
    const kind = kindOf(part);
    if (isServerToolDump(part)) {
      this.#blocks.close();
    } else if (kind === 'text' || kind === 'reasoning') {
      const delta = part[kind] ?? '';
      if (delta) this.#openStep();
      this.#streamed[kind] += delta;
      this.#blocks.write(kind, delta, part.metadata);
    } else if (isRequest(part)) {
      this.#addRequest(part);
    } else if (kind) {
      this.#beginPart();
      this.#streamed[kind]++;
      this.#emit({ ...attachmentOf(part), ...(part.media && withProviderMetadata(part.metadata)) });
    }
  }

  #addRequest({ toolRequest, metadata }: RequestPart): void {
    const call = this.#calls.continuedBy(toolRequest) ?? (toolRequest.name ? this.#addCall(toolRequest) : undefined);
    if (!call) return;
    this.#streamed.hasCalls = true;
    call.ref ||= toolRequest.ref || undefined;
    if (metadata) call.metadata = { ...call.metadata, ...metadata };
    call.stream(toolRequest);
  }

  #completeRequest({ toolRequest, metadata }: RequestPart, call = this.#addCall(toolRequest)): ToolCall {
    // A stored interrupt that was answered carries the metadata that it had on the screen.
    const { resolvedInterrupt, ...rest } = metadata ?? {};
    if (metadata)
      call.metadata = { ...call.metadata, ...rest, ...(!!resolvedInterrupt && { interrupt: resolvedInterrupt }) };
    call.ref = toolRequest.ref || undefined;
    call.showInput(toolRequest.input, true);
    return call;
  }

  #addResponse(part: ResponsePart): void {
    let call = this.#calls.answeredBy(part);
    if (!call) {
      // A model that does not stream sends no request.
      if (this.#isOver) this.beginMessage();
      call = this.#addCall(part.toolResponse);
      call.showRunning({});
    }
    this.#blocks.close();
    this.#calls.respond(call, part);
  }

  #addCall(request: { name: string; ref?: string }): ToolCall {
    this.#beginPart();
    return this.#calls.add(request);
  }

  #beginPart(): void {
    this.#openStep();
    this.#blocks.close();
  }

  #openStep(): void {
    if (this.#isOpen) return;
    this.#isOpen = true;
    this.owesStep = false;
    this.#emit({ type: 'start-step' });
  }

  #closeStep(): void {
    if (this.#sources.size) this.#openStep();
    if (!this.#isOpen) return;
    this.#blocks.close();
    for (const source of this.#sources.values()) this.#emit(source);
    this.#sources.clear();
    this.#isOpen = false;
    this.#emit({ type: 'finish-step' });
  }
}
