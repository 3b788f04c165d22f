import type { UIMessageChunk } from 'ai';
import { createCallIds } from '../formats/call-note';
import { readStamp } from '../formats/stamp';
import type { ResumedCall } from '../formats/turn-record';
import type { Written } from '../formats/written';
import { type CallIdentity, queueCalls } from '../genkit/call-queue';
import { isOpenInterrupt, isRequest, isResponse, isServerToolDump, kindOf } from '../genkit/parts';
import type { ModelChunk, Part, RequestPart, ResponsePart } from '../genkit/protocol';
import { type Emit, findCitedSources } from './chunks';
import type { NeedsApproval } from './needs-approval';
import { type StepState, StepWriter } from './step-writer';
import { StreamedContent } from './streamed-content';
import { ToolCard, WaitingCards } from './tool-card';
import { WrittenParts } from './written-parts';

export interface StepsOptions {
  answerId: string;
  /** The chat's tool call ids. New ones are added to it. */
  takenIds: Set<string>;
  needsApproval?: NeedsApproval;
  resumed?: ResumedCall[];
  /** `open` if the answer that goes on ends in an empty step, which is then used. */
  stepState?: StepState;
  /** Tells which card each response belongs to. */
  onResponse?(toolCallId: string, response: ResponsePart): void;
}

/** The model message that is being written. */
interface CurrentMessage {
  index: number | undefined;
  streamed: StreamedContent;
}

/** The body of an answer. A step is one model message together with its tools' results. */
export class Steps {
  private readonly written: WrittenParts;
  private readonly emit: Emit;
  private readonly writer: StepWriter;
  private readonly cards = new WaitingCards();
  private readonly newCallId: (ref: string | undefined) => string;
  private readonly needsApproval: NeedsApproval;
  private readonly onResponse: StepsOptions['onResponse'];
  /** Unset once results have come, so that the model's next part begins a new step. */
  private message: CurrentMessage | undefined;
  /** Interrupts wait for the result, so that a replay after a lost connection never runs a client tool again. */
  private announcedInterrupts: RequestPart[] = [];
  /** An empty step that the answer came with is kept for its first message. */
  private hasSpareStep: boolean;
  /** The calls that this request answers, until the model's next message begins. */
  private resumedCards: ToolCard[];

  constructor(
    out: Emit,
    { answerId, takenIds, needsApproval = [], resumed = [], stepState = 'awaited', onResponse }: StepsOptions,
  ) {
    this.written = new WrittenParts(out);
    const { emit } = this.written;
    this.emit = emit;
    this.writer = new StepWriter(emit, stepState);
    this.hasSpareStep = stepState === 'open';
    this.newCallId = createCallIds(answerId, takenIds);
    this.needsApproval = needsApproval;
    this.onResponse = onResponse;
    const resumedCards = resumed.map((call) => new ToolCard(emit, { ...call }));
    for (const card of resumedCards) {
      this.cards.add(card);
    }
    this.cards.awaitResume(resumedCards);
    this.resumedCards = resumedCards;
  }

  addChunk({ role, index, content = [] }: ModelChunk): void {
    if (role === 'user' || role === 'system') {
      return;
    }
    for (const part of content) {
      if (isResponse(part)) {
        this.addResponse(part);
      } else if (role !== 'tool' && !isOpenInterrupt(part)) {
        this.messageAt(index).streamed.add(part);
        this.addPart(part);
      } else if (isRequest(part)) {
        this.announcedInterrupts.push(part);
      }
    }
    if (content.some(isFinalResponse)) {
      this.message = undefined;
    }
  }

  /** Shows what server code writes just now. Gives its place in the step. */
  addWritten(chunk: UIMessageChunk): number {
    // Citations come before whatever the tools add.
    if (this.cards.ofThisStep.length > 0) {
      this.writer.endMessage();
    }
    this.written.add([{ chunk }]);
    this.written.showAll();
    return this.written.count;
  }

  /** Takes what was written to the stored message that comes next. */
  expectWritten(role: string, written: Written[]): void {
    if (role === 'model') {
      this.endStep();
      this.written.beginStep();
    }
    this.written.add(written);
  }

  /** Adds what the stream left out of a model message. If it holds interrupts, gives the ids of all its calls. */
  completeMessage(content: Part[]): string[] {
    const parts = content.some(isRequest) ? content : [...content, ...this.announcedInterrupts];
    this.announcedInterrupts = [];
    if (parts.length === 0) {
      return [];
    }

    if (this.reopenCards(parts)) {
      return this.resumedCards.map(({ call }) => call.id);
    }

    const missing = this.messageAt(undefined).streamed.missingFrom(parts);
    const streamedCards = queueCalls(this.cards.ofThisStep, ({ call }) => call);
    const requests = new Map<ToolCard, RequestPart>();
    for (const part of missing) {
      if (isRequest(part)) {
        const card = streamedCards.take(part.toolRequest) ?? this.addCard(part.toolRequest);
        this.cards.adoptRef(card, part.toolRequest.ref);
        card.input.complete(part);
        card.showRequest(this.needsApproval);
        requests.set(card, part);
      } else if (!readStamp(part).isUnshown) {
        this.addPart(part);
      }
    }
    return this.awaitInterrupts(requests);
  }

  /** Ends the step, so that whatever comes next begins another. */
  endStep(): void {
    for (const card of this.cards.ofThisStep) {
      // The SDK cannot complete a call's input once its step is over.
      card.endInput();
      // Not every server echoes an answer; moving on shows that it was taken.
      if (card.confirm()) {
        this.cards.delete(card);
      }
    }
    this.cards.endStep();
    if (!this.hasSpareStep) {
      this.writer.endStep();
    }
    this.message = undefined;
  }

  /** Marks where one request's steps end and the next one's begin, when a stored answer is played. */
  beginResume(): void {
    this.endStep();
    this.writer.awaitStep();
  }

  /** Takes back the model's message so far. `ai` 6 cannot, so its calls are failed first. */
  discardAttempt(): void {
    if (!this.message) {
      return;
    }
    for (const card of this.cards.ofThisStep) {
      card.abandon('The model began again.');
      this.cards.delete(card);
    }
    this.writer.resetStep();
    this.message.streamed = new StreamedContent();
  }

  /** Ends what is stored of an answer that is still being written. */
  pause(): void {
    this.endStep();
    this.written.showAll();
  }

  /** Ends an answer that the agent has kept. The `open` calls go on waiting. */
  finish(open: string[]): void {
    this.endStep();
    const openIds = new Set(open);
    for (const card of this.cards.all.filter(({ call }) => openIds.has(call.id))) {
      this.cards.delete(card);
    }
    this.abort();
  }

  abort(): void {
    this.written.showAll();
    this.writer.openAwaitedStep();
    this.fail('The turn ended without a result.');
  }

  /** Fails the calls that are still streaming or running. After an error the SDK does not send by itself. */
  fail(errorText: string): void {
    for (const card of this.cards.all) {
      card.abandon(errorText);
    }
    this.writer.endStep();
  }

  /** Gives false unless the message is the resumed one, with a restarted tool that has interrupted again. */
  private reopenCards(parts: Part[]): boolean {
    const askedAgain = parts.filter(isRequest).filter((part) => isOpenInterrupt(part) && readStamp(part).isAskedAgain);
    const restarted = queueCalls(this.resumedCards, ({ call }) => call);
    const cards = askedAgain.flatMap((part) => {
      const card = restarted.take(part.toolRequest);
      card?.reopen(part, this.needsApproval);
      return card ?? [];
    });
    if (cards.length > 0) {
      this.writer.keepLastStep();
    }
    return cards.length > 0;
  }

  private messageAt(index: number | undefined): CurrentMessage {
    const currentIndex = this.message?.index ?? index;
    if (!this.message || currentIndex !== (index ?? currentIndex)) {
      this.endStep();
      this.hasSpareStep = false;
      this.resumedCards = [];
      this.message = { index, streamed: new StreamedContent() };
    }
    this.message.index ??= index;
    return this.message;
  }

  private addPart(part: Part): void {
    const kind = kindOf(part);
    if (part.metadata) {
      this.writer.addSources(findCitedSources(part));
    }
    if (readStamp(part).beginsBlock) {
      this.writer.endBlock();
    }
    if (isServerToolDump(part)) {
      this.writer.endBlock();
    } else if (kind === 'text' || kind === 'reasoning') {
      this.writer.addText(kind, part);
    } else if (isRequest(part)) {
      this.addRequest(part);
    } else if (kind) {
      this.writer.addAttachment(part);
    }
  }

  private addRequest(part: RequestPart): void {
    const { toolRequest } = part;
    const card = this.cards.continuedBy(toolRequest) ?? (toolRequest.name ? this.addCard(toolRequest) : undefined);
    if (!card) {
      return;
    }
    this.cards.adoptRef(card, toolRequest.ref);
    card.input.stream(part);
  }

  private addResponse(part: ResponsePart): void {
    const card = this.cards.answeredBy(part) ?? this.addUnstreamedCall(part.toolResponse);
    this.writer.endMessage();
    card.showResponse(part);
    this.onResponse?.(card.call.id, part);
    if (isFinalResponse(part)) {
      this.cards.delete(card);
    }
  }

  /** A model that does not stream sends no request. */
  private addUnstreamedCall(identity: CallIdentity): ToolCard {
    this.messageAt(undefined);
    const card = this.addCard(identity);
    card.input.value = {};
    card.input.end();
    return card;
  }

  private addCard({ name, ref }: CallIdentity): ToolCard {
    const card = new ToolCard(this.emit, { id: this.newCallId(ref), name, ref });
    this.writer.beginPart();
    this.cards.add(card);
    return card;
  }

  private awaitInterrupts(requests: Map<ToolCard, RequestPart>): string[] {
    const cards = [...requests.keys()];
    if (!cards.some(({ call }) => call.interrupted)) {
      return [];
    }
    this.writer.endMessage();
    const isUnanswered = [...requests.values()].some(isOpenInterrupt);
    for (const [card, request] of requests) {
      // Genkit takes the output off the request on a resume. The chat server leaves it.
      if (readStamp(request).response || (isUnanswered && !card.call.interrupted)) {
        card.showPendingOutput(request);
      }
    }
    this.cards.awaitResume(cards);
    return cards.map(({ call }) => call.id);
  }
}

/** Go and the chat server also stream partial results. */
function isFinalResponse(part: Part): boolean {
  return isResponse(part) && !part.metadata?.partial;
}
