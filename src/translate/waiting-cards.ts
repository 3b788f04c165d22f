import { CallQueue, queueCalls } from '../genkit/call-queue';
import type { ResponsePart, ToolRequest } from '../genkit/protocol';
import { isEqualJson } from '../util/json';
import type { ToolCard } from './tool-card';
import { isBlank } from './tool-input';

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
