import { withStamp } from '../../../formats/stamp';
import { keyOfCall } from '../../../genkit/call-queue';
import { isOpenInterrupt, isRequest, isServerToolDump } from '../../../genkit/parts';
import type { Message, Metadata, Part, RequestPart, ResponsePart } from '../../../genkit/protocol';
import { StreamedContent } from '../../../translate/streamed-content';
import { OUTCOME_UNKNOWN } from '../../../translate/tool-card';
import { withCardList } from '../stored-answer';
import { GrowingContent } from './growing-content';
import { withFinalParts } from './with-final-parts';

const NOT_RUN = 'The tool did not run.';

/** One model message with the results of its calls, for as long as either may still grow. */
export class Step {
  /** True once the model has ended its message. */
  isWhole = false;
  metadata: Metadata | undefined;
  private content = new GrowingContent();
  private readonly streamed = new StreamedContent();
  /** All three are by `keyOfCall`. */
  private readonly started = new Set<string>();
  private readonly responses = new Map<string, ResponsePart>();
  private readonly sent = new Set<string>();

  /** The step of a message that an earlier turn ended with. */
  static resuming({ content, metadata }: Message): Step {
    const step = new Step();
    step.content.parts.push(...content);
    step.metadata = metadata;
    step.isWhole = true;
    return step;
  }

  get parts(): Part[] {
    return this.content.parts;
  }

  add(part: Part): void {
    this.streamed.add(part);
    this.content.add(part);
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

  markStarted(request: RequestPart): void {
    this.started.add(keyOfCall(request.toolRequest));
  }

  markNotStarted(request: RequestPart): void {
    this.started.delete(keyOfCall(request.toolRequest));
  }

  addResponse(response: ResponsePart): void {
    this.responses.set(keyOfCall(response.toolResponse), response);
  }

  /** The message as Genkit stores one with interrupts: the results of the other calls go on their requests. */
  interrupted(revised: Message): Message {
    const interrupts = new Map(
      revised.content
        .filter(isRequest)
        .filter(isOpenInterrupt)
        .map((part) => [keyOfCall(part.toolRequest), part.metadata?.interrupt]),
    );
    const content = this.wholeParts().map((part) => {
      if (!isRequest(part)) {
        return part;
      }
      const interrupt = interrupts.get(keyOfCall(part.toolRequest));
      if (interrupt) {
        return { ...part, metadata: { ...part.metadata, interrupt } };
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
    const message: Message = { role: 'model', content: this.wholeParts(), metadata: this.metadata };
    const responses = withCardList(message, this.allResponses());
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
    const responses = which === 'all' ? this.allResponses() : [...this.responses.values()];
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
    const key = keyOfCall(request.toolRequest);
    return this.responses.get(key) ?? errorResponse(request, this.started.has(key) ? OUTCOME_UNKNOWN : NOT_RUN);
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

/** A response that tells the model of an error, and shows as `output-error`. */
export function errorResponse(
  { toolRequest: { name, ref } }: RequestPart,
  errorText: string,
  forModel = errorText,
): ResponsePart {
  return withStamp<ResponsePart>(
    { toolResponse: { name, ref, output: { error: forModel } } },
    { card: { state: 'output-error', errorText } },
  );
}
