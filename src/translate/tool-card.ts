import type { UIMessageChunk } from 'ai';
import { type Outcome, readStamp } from '../formats/stamp';
import type { ResumedCall } from '../formats/turn-record';
import { CallQueue, queueCalls } from '../genkit/call-queue';
import { kindOf } from '../genkit/parts';
import type { Metadata, Part, RequestPart, ResponsePart, ToolRequest } from '../genkit/protocol';
import { fieldsOf, isEqualJson, isRecord } from '../util/json';
import { type Emit, findToolSources, toNamedAttachment, withProviderMetadata } from './chunks';
import { isApprovalNeeded, type NeedsApproval } from './needs-approval';
import { isBlank, ToolInput } from './tool-input';

export const OUTCOME_UNKNOWN = 'The tool may have run. Its outcome is unknown.';

/** One tool part on the screen, from its request to its outcome. */
export class ToolCard {
  readonly input: ToolInput;
  /** The text of a sub-agent so far. */
  private preview = '';

  constructor(
    private readonly emit: Emit,
    readonly call: ResumedCall,
  ) {
    this.input = new ToolInput(emit, call);
  }

  /** Shows a call of a message that is whole: as an interrupt, or as the server's. */
  showRequest(needsApproval: NeedsApproval): void {
    const payload = this.input.metadata?.interrupt;
    if (!payload) {
      this.input.end();
      return;
    }
    this.call.interrupted = true;
    const interrupt = isRecord(payload) ? payload : true;
    if (isApprovalNeeded(needsApproval, { toolName: this.call.name, input: this.input.value ?? {}, interrupt })) {
      this.input.requestApproval();
    } else {
      this.input.handToClient();
    }
  }

  /** A tool that was restarted has interrupted again. */
  reopen(request: RequestPart, needsApproval: NeedsApproval): void {
    const { id: toolCallId, isApproval } = this.call;
    if (isApproval) {
      // No other chunk takes the answer off the card's `approval`.
      this.emit({ type: 'tool-approval-request', toolCallId, approvalId: toolCallId });
    }
    this.input.complete(request);
    this.showRequest(needsApproval);
  }

  /** Genkit puts the result of a call that ran beside an interrupt on its request, and echoes it on the resume. */
  showPendingOutput(request: RequestPart): void {
    const { toolResponse, metadata } = readStamp(request).response ?? {};
    const output = request.metadata?.pendingOutput;
    this.showResponse({ toolResponse: { ...toolResponse, name: this.call.name, output }, metadata });
    this.call.confirmation = [];
  }

  /** The response to a call that the app has answered is only an echo. */
  showResponse(part: ResponsePart): void {
    if (this.confirm()) {
      return;
    }
    this.endInput();
    const toolCallId = this.call.id;
    const { output = null, content = [] } = part.toolResponse;
    const { outcome = 'succeeded', card, isFinal } = readStamp(part);
    const { partial, genkitChat, ...metadata } = part.metadata ?? {};
    if (partial && isFinal) {
      this.showResponse({ ...part, metadata: { ...metadata, genkitChat } });
      // The step's results will bring it again.
      this.call.confirmation = [];
    } else if (partial) {
      this.emit({ type: 'tool-output-available', toolCallId, output: this.growPreview(part), preliminary: true });
    } else if (outcome === 'denied') {
      this.emit({ type: 'tool-output-denied', toolCallId });
    } else if (outcome !== 'succeeded' && outcome !== 'skipped') {
      this.emit(toErrorChunk(toolCallId, outcome, card?.errorText));
    } else if (outcome === 'succeeded') {
      const shown = { output: card ? card.output : output, ...withProviderMetadata(nonEmpty(metadata)) };
      this.emit({ type: 'tool-output-available', toolCallId, ...shown });
      for (const media of content.filter(isMedia)) {
        // A fork of the chat has only the part to tell it whose file this is.
        const giver = { providerMetadata: { genkitChat: { toolCallId } } };
        this.emit({ ...toNamedAttachment(media), ...giver });
      }
      for (const source of findToolSources(part, toolCallId)) {
        this.emit(source);
      }
    }
  }

  /** Shows that the server has taken the app's answer. False if the call waits for a result of the server's. */
  confirm(): boolean {
    for (const chunk of this.call.confirmation ?? []) {
      this.emit(chunk);
    }
    return this.call.confirmation !== undefined;
  }

  endInput(): void {
    if (this.input.isStreaming) {
      this.input.end();
    }
  }

  /** Fails a call that is still streaming or running. An interrupted one was being restarted. */
  abandon(errorText: string): void {
    const { id: toolCallId, confirmation, interrupted } = this.call;
    if (confirmation) {
      return;
    }
    this.endInput();
    this.emit(toErrorChunk(toolCallId, 'unknown', interrupted ? OUTCOME_UNKNOWN : errorText));
  }

  private growPreview(part: ResponsePart): unknown {
    const { output = null } = part.toolResponse;
    if (!readStamp(part).isDelta) {
      return output;
    }
    this.preview += fieldsOf(output).response ?? '';
    return { response: this.preview };
  }
}

function nonEmpty(metadata: Metadata): Metadata | undefined {
  return Object.keys(metadata).length > 0 ? metadata : undefined;
}

function isMedia(part: Part): boolean {
  return kindOf(part) === 'attachment' && part.media !== undefined;
}

export function toErrorChunk(toolCallId: string, outcome: Outcome, errorText = OUTCOME_UNKNOWN): UIMessageChunk {
  return { type: 'tool-output-error', toolCallId, errorText, providerMetadata: { genkit: { outcome } } };
}

/** Finds the card that a request or a response belongs to, among those that have no result yet. */
export class WaitingCards {
  private thisStep = new CallQueue<ToolCard>();
  private readonly earlierSteps = new CallQueue<ToolCard>();
  /** Those of this step that ran beside its interrupts. */
  private ranBeside = new CallQueue<ToolCard>();
  private interrupted = new CallQueue<ToolCard>();
  private readonly latestByRef = new Map<string, ToolCard>();
  private latest: ToolCard | undefined;

  get ofThisStep(): ToolCard[] {
    return this.thisStep.calls;
  }

  get all(): ToolCard[] {
    return [...this.earlierSteps.calls, ...this.thisStep.calls];
  }

  add(card: ToolCard): void {
    this.thisStep.add(card, card.call);
    this.latest = card;
    if (card.call.ref) {
      this.latestByRef.set(card.call.ref, card);
    }
  }

  /** Files the calls of a message that holds interrupts, whose results come in a later request. */
  awaitResume(cards: ToolCard[]): void {
    const queueWhere = (isPicked: (card: ToolCard) => unknown) =>
      queueCalls(cards.filter(isPicked), ({ call }) => call);
    this.interrupted = queueWhere(({ call }) => call.interrupted);
    this.ranBeside = queueWhere(({ call }) => !call.interrupted);
  }

  /** Go's Gemini plugin adds the ref after the call has been streamed. */
  adoptRef(card: ToolCard, ref: string | undefined): void {
    if (card.call.ref || !ref) {
      return;
    }
    card.call.ref = ref;
    this.thisStep.delete(card);
    this.thisStep.add(card, card.call);
    this.latestByRef.set(ref, card);
  }

  /** The card that a streamed request adds to, unless it begins a new one. */
  continuedBy({ name, ref, input }: ToolRequest): ToolCard | undefined {
    const sameRef = ref ? this.latestByRef.get(ref) : undefined;
    // Go names a call only in its first fragment.
    if (!name) {
      return sameRef ?? this.latest;
    }
    if (sameRef?.call.name === name) {
      // Anthropic streams `{}` in place of the input. Other input than before is a second call under the same ref.
      const isRepeat = isBlank(input) || [{}, input].some((same) => isEqualJson(sameRef.input.value ?? {}, same));
      return sameRef.input.isStreaming || isRepeat ? sameRef : undefined;
    }
    const { latest } = this;
    const hasOtherRef = ref && latest?.call.ref;
    return latest?.input.isStreaming && latest.call.name === name && !hasOtherRef ? latest : undefined;
  }

  answeredBy({ toolResponse, metadata }: ResponsePart): ToolCard | undefined {
    // On a resume, Genkit marks the results of the calls that had run beside the interrupts.
    const likely = metadata?.source === 'pending' ? this.ranBeside : this.interrupted;
    return likely.find(toolResponse) ?? this.thisStep.find(toolResponse) ?? this.earlierSteps.find(toolResponse);
  }

  delete(card: ToolCard): void {
    for (const queue of [this.thisStep, this.earlierSteps, this.ranBeside, this.interrupted]) {
      queue.delete(card);
    }
    if (this.latest === card) {
      this.latest = undefined;
    }
    if (card.call.ref && this.latestByRef.get(card.call.ref) === card) {
      this.latestByRef.delete(card.call.ref);
    }
  }

  /** The cards of this step go on waiting, but no request adds to them any more. */
  endStep(): void {
    for (const card of this.thisStep.calls) {
      this.earlierSteps.add(card, card.call);
    }
    this.thisStep = new CallQueue();
    this.awaitResume([]);
    this.latestByRef.clear();
    this.latest = undefined;
  }
}
