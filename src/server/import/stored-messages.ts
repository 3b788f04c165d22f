// UI messages as the history that a chat with those messages would have stored.
import type { UIMessage, UIMessageChunk } from 'ai';
import { type AnswerReport, readAnswerMetadata, withMarks, withoutMarks } from '../../formats/answer-metadata';
import { isRerun } from '../../formats/command';
import { IMPORTED, readOutcome, withStamp, withWritten } from '../../formats/stamp';
import type { Written } from '../../formats/written';
import { kindOf } from '../../genkit/parts';
import type { Message, Part, RequestPart, ResponsePart } from '../../genkit/protocol';
import { readAnswer, toResponse, toVerdict } from '../../history/call-answers';
import { toContent } from '../../history/content';
import { isQuestion } from '../../history/ui-messages';
import { isToolPart, readGenkitMetadata, type ToolPart, toolNameOf, type UIPart } from '../../history/ui-parts';
import { APPROVAL_INTERRUPT } from '../../translate/needs-approval';
import { fieldsOf } from '../../util/json';
import { randomId } from '../../util/random-id';
import { Step } from '../agent/step';
import { toStoredQuestion } from '../engine/questions';
import { errorResponse, standInResponse, withReport } from '../stored-answer';

/** `base` is the snapshot that will hold them, whose state an edit or a regenerate goes back to. */
export function toStoredMessages(messages: UIMessage[], base: string): Message[][] {
  const refs = new Set<string>();
  function toStored(message: UIMessage, index: number): Message[] {
    const [previous, next] = [messages[index - 1], messages[index + 1]];
    if (message.role === 'assistant') {
      const answer = new ImportedAnswer(message, refs, { isLast: !next }).toMessages();
      const followsQuestion = previous && isQuestion(previous);
      return answer.map((each, step) =>
        step > 0 || followsQuestion ? each : withStamp(each, { answerId: message.id }),
      );
    }
    const { author } = readAnswerMetadata(message);
    const question = author === undefined ? withoutMarks(message) : withMarks(withoutMarks(message), { author });
    const answerId = next?.role === 'assistant' && isQuestion(message) ? next.id : randomId();
    return [toStoredQuestion({ questions: [question], answerId, base })];
  }
  return messages.map((message, index) => {
    const stored = toStored(message, index);
    const wasRefused = readAnswerMetadata(message).refused === 'all';
    return wasRefused ? stored.map((each) => withStamp(each, { wasRefused })) : stored;
  });
}

class ImportedAnswer {
  /** `refs` are those that the chat has used so far. Only its last message can wait on calls. */
  constructor(
    private readonly answer: UIMessage,
    private readonly refs: Set<string>,
    private readonly place: { isLast: boolean },
  ) {}

  toMessages(): Message[] {
    const { answer } = this;
    const steps = splitIntoSteps(answer.parts);
    const messages = steps.flatMap((parts, index) => this.toStep(parts, { endsAnswer: index === steps.length - 1 }));
    const [first = { role: 'model', content: [] }, ...rest] = messages;
    // As a write, since Genkit acts on some keys of a message's own metadata.
    const { genkit: _, ...messageMetadata } = fieldsOf(answer.metadata);
    const written =
      Object.keys(messageMetadata).length > 0
        ? [{ chunk: { type: 'message-metadata' as const, messageMetadata } }]
        : [];
    return withReport([withWritten(first, written), ...rest], toReport(answer));
  }

  private toStep(parts: UIPart[], { endsAnswer }: { endsAnswer: boolean }): Message[] {
    const content: Part[] = [];
    const responses: ResponsePart[] = [];
    const responsesByCard = new Map<unknown, ResponsePart>();
    const open: [RequestPart, unknown][] = [];
    const written: Written[] = [];
    let shownCount = 0;

    for (const part of parts) {
      if (!isContent(part)) {
        // These parts are the same as their chunks. The `step-start` counts once there is a part.
        written.push({ chunk: part as UIMessageChunk, at: shownCount && shownCount + 1 });
        continue;
      }
      shownCount++;
      const giver = part.type === 'file' && responsesByCard.get(part.providerMetadata?.genkitChat?.toolCallId);
      if (giver) {
        giver.toolResponse.content = [...(giver.toolResponse.content ?? []), ...toModelContent(part, undefined)];
      } else if (!isToolPart(part)) {
        content.push(...toModelContent(part, content.at(-1)));
      } else if (this.place.isLast && endsAnswer && waitsForUser(part) && !readGenkitMetadata(part)?.skipped) {
        const request = this.toRequest(part, undefined);
        content.push(request);
        open.push([request, findInterrupt(part)]);
      } else {
        const request = this.toRequest(part, findInterrupt(part));
        content.push(request);
        const response = toClosingResponse(request, part);
        responses.push(response);
        responsesByCard.set(part.toolCallId, response);
      }
    }

    const message = withWritten(withStamp<Message>({ role: 'model', content }, { provider: IMPORTED }), written);
    const step = Step.resuming(message, { respond: responses }, []);
    for (const [request, interrupt] of open) {
      step.markInterrupted(request, interrupt, undefined);
    }
    const isTypedPast = endsAnswer && responses.some((response) => readOutcome(response) === 'skipped');
    const closed = step
      .messages()
      .map((each) => (each.role === 'tool' && isTypedPast ? withStamp(each, { isTypedPast }) : each));
    return open.length > 0 ? [step.interrupted()] : closed;
  }

  private toRequest(card: ToolPart, resolvedInterrupt: unknown): RequestPart {
    const ref = card.toolCallId && !this.refs.has(card.toolCallId) ? card.toolCallId : randomId();
    this.refs.add(ref);
    const toolRequest = { name: toolNameOf(card), ref, input: card.input ?? {} };
    return withStamp<RequestPart>(
      { toolRequest, metadata: { resolvedInterrupt } },
      {
        approvalReason: card.approval?.approved ? card.approval.reason : undefined,
        isDynamic: card.type === 'dynamic-tool' || undefined,
      },
    );
  }
}

/** A message without `step-start` parts gets a step wherever it speaks after a result. */
function splitIntoSteps(parts: UIPart[]): UIPart[][] {
  const marksSteps = parts.some(({ type }) => type === 'step-start');
  const steps: UIPart[][] = [[]];
  let hasResult = false;
  for (const part of parts) {
    const isSpeech = part.type === 'text' || part.type === 'reasoning';
    if (marksSteps ? part.type === 'step-start' : isSpeech && hasResult) {
      steps.push([]);
      hasResult = false;
    }
    hasResult ||= isToolPart(part) && part.state.startsWith('output-');
    if (part.type !== 'step-start' && !(isSpeech && part.text === '')) {
      steps.at(-1)?.push(part);
    }
  }
  return steps.filter((step) => step.length > 0);
}

/** Whether a part belongs to the conversation, and is not only for the screen. */
export function isContent(part: UIPart): boolean {
  if (part.type === 'file') {
    return !part.providerMetadata?.genkit?.isWritten;
  }
  return isToolPart(part) || ['text', 'reasoning', 'data-genkit'].includes(part.type);
}

function toModelContent(part: UIPart, previous: Part | undefined): Part[] {
  return toContent(part).map((content) => {
    if (part.type === 'file') {
      return part.filename ? withStamp(content, { filename: part.filename }) : content;
    }
    // The screen would join the two.
    return previous && kindOf(previous) === part.type ? withStamp(content, { beginsBlock: true }) : content;
  });
}

function waitsForUser({ state, providerExecuted }: ToolPart): boolean {
  return state === 'approval-requested' || (state === 'input-available' && !providerExecuted);
}

/** What the call has asked the user with, if it has. */
function findInterrupt(card: ToolPart): unknown {
  return readGenkitMetadata(card)?.interrupt ?? (card.approval ? APPROVAL_INTERRUPT : waitsForUser(card) || undefined);
}

function toClosingResponse(request: RequestPart, card: ToolPart): ResponsePart {
  const answer = readAnswer(card);
  if (answer?.kind === 'error') {
    const outcome = card.state === 'output-error' ? card.resultProviderMetadata?.genkit?.outcome : undefined;
    const known = outcome === 'not-run' || outcome === 'unknown' ? outcome : 'failed';
    return errorResponse(request, { outcome: known, errorText: answer.errorText });
  }
  if (waitsForUser(card) || (answer && !isRerun(answer))) {
    return toResponse(request.toolRequest, toVerdict(answer));
  }
  // No stand-in, since a Retry would run that again.
  const response = standInResponse(request, { mayHaveRun: card.state !== 'input-streaming' });
  return withStamp(response, { isStandIn: undefined });
}

/** How a forked answer had ended. One that was still being written counts as stopped. */
function toReport(answer: UIMessage): AnswerReport {
  const { finished, stopped, steered, error, errorReason, finishReason, usage } = readAnswerMetadata(answer);
  return {
    stopped: stopped || finished === false || undefined,
    steered: steered || undefined,
    error: error ?? undefined,
    errorReason: errorReason ?? undefined,
    finishReason: finishReason ?? undefined,
    usage,
  };
}
