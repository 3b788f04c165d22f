import { randomUUID } from 'node:crypto';
import type { UIMessageChunk } from 'ai';
import { readStamp, type Stamp, withStamp } from '../../formats/stamp';
import { keyOfCall } from '../../genkit/call-queue';
import { isRequest, isServerToolDump, kindOf, textOf } from '../../genkit/parts';
import type { Message, Metadata, Part, RequestPart, ResponsePart, Resume } from '../../genkit/protocol';
import { isApprovalInterrupt } from '../../translate/needs-approval';
import { Steps } from '../../translate/steps';
import { StreamedContent } from '../../translate/streamed-content';
import { isRecord } from '../../util/json';
import { ignore } from '../../util/waiting';
import { standInResponse, withoutResumed } from '../stored-answer';
import { GrowingContent, isStartOf, withFinalParts } from './growing-content';
import { RERUN_MS } from './job';
import type { CurrentCall } from './scope';

/** One model message with the results of its calls, for as long as either may still grow. */
export class Step {
  /** True once the model has ended its message. */
  isWhole = false;
  /** True if an earlier run ended with this message. */
  isResumed = false;
  metadata: Metadata | undefined;
  private content = new GrowingContent();
  private readonly streamed = new StreamedContent();
  /** All five are by `keyOfCall`. */
  private readonly startedEarlier = new Set<string>();
  private readonly started = new Set<string>();
  private readonly responses = new Map<string, ResponsePart>();
  private readonly interrupts = new Map<string, { interrupt: unknown; clientOutput: Stamp['clientOutput'] }>();
  private readonly sent = new Set<string>();

  /** The step of a message that an earlier run ended with. A restart's `resumed` is stored with it, for after a crash. */
  static resuming(
    { content, metadata }: Message,
    { respond = [], restart = [] }: Resume,
    mayHaveRun: RequestPart[],
  ): Step {
    const step = new Step();
    const restarts = new Map(restart.map((part) => [keyOfCall(part.toolRequest), part.metadata?.resumed]));
    for (const part of content) {
      const resumed = part.toolRequest && restarts.get(keyOfCall(part.toolRequest));
      step.parts.push(resumed === undefined ? part : withStamp(part, { resumed }));
    }
    for (const response of respond) {
      step.addResponse(response);
    }
    for (const { toolRequest } of mayHaveRun) {
      step.startedEarlier.add(keyOfCall(toolRequest));
    }
    step.metadata = metadata;
    step.isWhole = true;
    step.isResumed = true;
    return step;
  }

  get parts(): Part[] {
    return this.content.parts;
  }

  get hasInterrupts(): boolean {
    return this.interrupts.size > 0;
  }

  get awaitsResults(): boolean {
    return this.parts.filter(isRequest).length > this.responses.size + this.interrupts.size;
  }

  /** Whether a message only adds to what has been streamed. */
  isStartOf(final: Part[]): boolean {
    return isStartOf(this.parts, final);
  }

  add(part: Part): void {
    this.streamed.add(part);
    this.content.add(part);
  }

  /** Where a chunk that is written now stands among the step's parts on the screen. */
  findPlaceFor(chunk: UIMessageChunk): number {
    const steps = new Steps(ignore, { answerId: '', takenIds: new Set() });
    // Only the parts are counted, so a long input need not be gone through.
    const content = this.parts
      .filter((part) => !readStamp(part).isUnshown)
      .map((part) => (isRequest(part) ? { toolRequest: { ...part.toolRequest, input: {} } } : part));
    steps.addChunk({ content });
    steps.addChunk({ role: 'tool', content: this.knownResponses() });
    return steps.addWritten(chunk);
  }

  /** What the whole message has that was not streamed, and its requests in their final form. */
  missingFrom(final: Part[]): Part[] {
    const hasStreamed = this.parts.length > 0;
    return this.streamed.missingFrom(final).filter((part) => {
      const isRepeated = hasStreamed && isServerToolDump(part);
      return !isRepeated && ((part.text ?? part.reasoning) !== '' || part.metadata);
    });
  }

  complete(final: Message): void {
    this.replaceParts(withFinalParts(this.parts, final.content));
    this.metadata = final.metadata;
    this.isWhole = true;
  }

  /** Like `complete`, for a step whose text was streamed as `clientTransform` changed it. */
  replaceText(final: Message): void {
    const isText = (part: Part) => kindOf(part) === 'text';
    const first = this.parts.findIndex(isText);
    if (first >= 0 && textOf(this.parts) !== textOf(final.content)) {
      const others = this.parts.filter((part) => !isText(part));
      this.replaceParts(others.toSpliced(first, 0, ...final.content.filter(isText)));
    }
    this.complete(final);
  }

  /** The call gets its key when it first starts, and keeps it in the store. */
  markStarted(
    request: RequestPart,
    { isIdempotent }: { isIdempotent: boolean },
  ): Pick<CurrentCall, 'key' | 'interrupt' | 'toolCallId'> {
    const name = keyOfCall(request.toolRequest);
    this.started.add(name);
    const index = this.parts.findIndex(({ toolRequest }) => toolRequest && keyOfCall(toolRequest) === name);
    const stored = this.parts[index] ?? request;
    const { key = randomUUID(), rerunsUntil } = readStamp(stored);
    // The hour counts from the run that may have had its effect.
    const until = this.hasStartedEarlier(request) ? rerunsUntil : Date.now() + RERUN_MS;
    if (index >= 0) {
      this.parts[index] = withStamp(stored, { key, rerunsUntil: isIdempotent ? until : undefined });
    }
    const resolved = stored.metadata?.resolvedInterrupt;
    const asked = isApprovalInterrupt(resolved) ? undefined : resolved;
    // A ref is unique in its chat, so the screen takes it as the card's id.
    const toolCallId = request.toolRequest.ref ?? '';
    return { key, toolCallId, interrupt: isRecord(asked) ? asked : Boolean(asked) || undefined };
  }

  markInterrupted(request: RequestPart, interrupt: unknown, clientOutput: Stamp['clientOutput']): void {
    this.markNotStarted(request);
    this.interrupts.set(keyOfCall(request.toolRequest), { interrupt, clientOutput });
  }

  knownResponseTo(request: RequestPart): ResponsePart | undefined {
    return this.responses.get(keyOfCall(request.toolRequest));
  }

  hasStartedEarlier(request: RequestPart): boolean {
    return this.startedEarlier.has(keyOfCall(request.toolRequest));
  }

  knownResponses(): ResponsePart[] {
    return [...this.responses.values()];
  }

  markNotStarted(request: RequestPart): void {
    this.started.delete(keyOfCall(request.toolRequest));
  }

  addResponse(response: ResponsePart): void {
    this.responses.set(keyOfCall(response.toolResponse), response);
  }

  /** The message as Genkit stores one with interrupts: the results of the other calls go on their requests. */
  interrupted(): Message {
    const content = this.wholeParts()
      .map(withoutResumed)
      .map((part) => {
        if (!isRequest(part)) {
          return part;
        }
        const { interrupt, clientOutput } = this.interrupts.get(keyOfCall(part.toolRequest)) ?? {};
        if (interrupt) {
          const { resolvedInterrupt, ...metadata } = part.metadata ?? {};
          const open = withStamp({ ...part, metadata: { ...metadata, interrupt } }, { clientOutput });
          return resolvedInterrupt ? withStamp(open, { isAskedAgain: true }) : open;
        }
        const { toolResponse, metadata } = this.responseTo(part);
        const { output, ...response } = toolResponse;
        return withStamp(
          { ...part, metadata: { ...part.metadata, pendingOutput: output } },
          { response: { toolResponse: response, metadata } },
        );
      });
    return { role: 'model', content, metadata: this.metadata };
  }

  /** The step as if it ended now: a call without a result gets an error that says whether it may have run. */
  messages(): Message[] {
    const content = this.wholeParts().map((part) =>
      isRequest(part) && this.hasResult(part) ? withoutResumed(part) : part,
    );
    const given: Message = { role: 'model', content, metadata: this.metadata };
    const message = this.isWhole || !content.some(isRequest) ? given : withStamp(given, { isCutOff: true });
    const responses = this.allResponses();
    if (responses.length > 0) {
      return [message, { role: 'tool', content: responses }];
    }
    return this.isWhole || message.content.length > 0 ? [message] : [];
  }

  /** The requests whose input never ended, as they are stored. */
  unfinishedRequests(): Part[] {
    return this.parts.filter(({ toolRequest }) => toolRequest?.partial).map(asWhole);
  }

  /** The responses that the client has yet to get. With `all`, also the errors for calls without a result. */
  takeUnsent(which: 'known' | 'all'): ResponsePart[] {
    const responses = which === 'all' ? this.allResponses() : this.knownResponses();
    const unsent = responses.filter(({ toolResponse }) => !this.sent.has(keyOfCall(toolResponse)));
    for (const { toolResponse } of unsent) {
      this.sent.add(keyOfCall(toolResponse));
    }
    return unsent;
  }

  /** In the order in which they came, which is the order in which their files are shown. */
  private allResponses(): ResponsePart[] {
    const order = new Map([...this.responses.keys()].map((key, position) => [key, position]));
    const positionOf = ({ toolResponse }: ResponsePart) => order.get(keyOfCall(toolResponse)) ?? order.size;
    return this.parts
      .filter(isRequest)
      .map((request) => this.responseTo(request))
      .sort((a, b) => positionOf(a) - positionOf(b));
  }

  private responseTo(request: RequestPart): ResponsePart {
    const mayHaveRun = this.started.has(keyOfCall(request.toolRequest)) || this.hasStartedEarlier(request);
    return this.knownResponseTo(request) ?? standInResponse(request, { mayHaveRun });
  }

  private hasResult(request: RequestPart): boolean {
    return this.responses.has(keyOfCall(request.toolRequest));
  }

  private wholeParts(): Part[] {
    return this.parts.map(asWhole);
  }

  private replaceParts(parts: Part[]): void {
    this.content = new GrowingContent();
    this.content.parts.push(...parts);
  }
}

function asWhole(part: Part): Part {
  if (!part.toolRequest?.partial) {
    return part;
  }
  const { partial: _, input = {}, ...request } = part.toolRequest;
  return { ...part, toolRequest: { ...request, input } };
}
