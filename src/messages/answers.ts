import type { UIMessage, UIMessageChunk } from 'ai';
import { GenkitChatError } from '../genkit-chat-error';
import { isEqualJson } from '../json';
import type { Metadata, RequestPart, ResponsePart, Resume } from '../protocol';
import { OUTCOME_UNKNOWN } from '../translate/tool-calls';
import type { ResumedCall } from '../translate/types';
import { hasNoOutcome, restartMarkerOf } from './interrupts';
import { type Card, stamp, type TurnStamp } from './stamp';
import { answerMetadataOf, genkitMetadataOf, identityOf, isToolPart, splitSteps, type ToolPart } from './ui-parts';

/** A call that the agent waits on, and what the screen says about it. */
export interface OpenCall {
  part: ToolPart;
  /** False for a call that ran beside the interrupts. */
  interrupted: boolean;
  answer: Answer;
}

/** `card` is set where the output alone would restore to something else. `undefined` is no answer yet. */
type Answer = { output: unknown; card?: Card } | { resumed: unknown } | undefined;

export const SKIPPED = { skipped: true, message: 'The user moved on without answering, so this call was skipped.' };

export function openCallsOf(message: UIMessage): OpenCall[] {
  const { open, restarting } = answerMetadataOf(message);
  const parts = open
    ? open.flatMap((id) => message.parts.filter(isToolPart).find((part) => part.toolCallId === id) ?? [])
    : (splitSteps(message.parts).at(-1) ?? []).filter(isToolPart);
  const isMarked = (part: ToolPart) => !!genkitMetadataOf(part)?.interrupt;
  const hasMarks = parts.some(isMarked);
  return parts.map((part) => ({
    part,
    interrupted: hasMarks ? isMarked(part) : true,
    answer: answerOf(part, restarting?.includes(part.toolCallId)),
  }));
}

/** Of a message that we did not stream, only its cards can tell. */
export function isWaiting(message: UIMessage, calls: OpenCall[]): boolean {
  const looksOpen = ({ part }: OpenCall) => hasNoOutcome(part) || genkitMetadataOf(part)?.interrupt;
  return answerMetadataOf(message).open ? calls.length > 0 : calls.some(looksOpen);
}

export function answerOf(part: ToolPart, wasRestarted = false): Answer {
  const { state, approval } = part;
  const marker = restartMarkerOf(part);
  if (state === 'output-denied' || (state === 'approval-responded' && !part.approval.approved)) {
    const output = {
      denied: true,
      message: 'The user denied this call.',
      ...(approval?.reason && { reason: approval.reason }),
    };
    return { output, card: { state: 'output-denied', approval: approval && { ...approval, approved: false } } };
  }
  if (state === 'output-error') return failure(part.errorText);
  if (state === 'output-available' && !marker && !part.preliminary) {
    return { output: part.output, card: part.output === undefined ? { state } : undefined };
  }
  if (wasRestarted) return failure(OUTCOME_UNKNOWN);
  if (marker) return { resumed: marker.metadata ?? true };
  return state === 'approval-responded' ? { resumed: { toolApproved: true } } : undefined;
}

function failure(errorText: string): Answer {
  return { output: { error: errorText }, card: { state: 'output-error', errorText } };
}

/** What the model is told about a call that will not run any more. */
export function finalOutputOf(answer: Answer): unknown {
  return answer && 'output' in answer ? answer.output : SKIPPED;
}

/** The answers on the screen as a `resume`. Throws unless Genkit can give each call its own. */
export function toResume(calls: OpenCall[]): Resume {
  const respond: ResponsePart[] = [];
  const restart: RequestPart[] = [];
  for (const call of calls.filter(needsAnswer)) {
    const { part, answer } = call;
    const identity = identityOf(part);
    if (!answer) {
      throw new GenkitChatError(
        'FAILED_PRECONDITION',
        `The call to ${identity.name} has no answer yet. Answer it, or send a message.`,
      );
    }
    const twins = twinsOf(call, calls);
    const isRestart = 'resumed' in answer;
    if (disagree(twins) || (isRestart && !isEqualJson(twins[0]?.part.input, part.input))) {
      throw new GenkitChatError(
        'FAILED_PRECONDITION',
        `The agent cannot tell its calls to ${identity.name} apart. Add completeToolCalls() to its "use", or send a message to skip them.`,
      );
    }
    if (isRestart)
      restart.push({ toolRequest: { ...identity, input: part.input }, metadata: { resumed: answer.resumed } });
    else
      respond.push(
        responseTo(
          part,
          answer.output,
          stampCards(twins, calls, (twin) => cardOf(twin.answer)),
        ),
      );
  }
  return { ...(respond.length && { respond }), ...(restart.length && { restart }) };
}

/**
 * Responses that close every call, for a user who has typed past them. Nothing is restarted.
 * The first response holds the turn's stamp, and `userMessage` if the text is to ride in it.
 */
export function toSkippingResponses(calls: OpenCall[], turn: TurnStamp, userMessage?: string): ResponsePart[] {
  const answered = calls.filter(needsAnswer).map((call) => {
    const twins = twinsOf(call, calls);
    return { call, twins, output: disagree(twins) ? SKIPPED : finalOutputOf(call.answer) };
  });
  const first = answered.find(({ output }) => output === SKIPPED) ?? answered[0];
  return answered.map(({ call, twins, output }) => {
    // These cards stay on the screen as they are.
    const cardOnScreen = ({ part: { state, output, errorText, approval } }: OpenCall) => ({
      state,
      output,
      errorText,
      approval,
    });
    const isFirst = call === first?.call;
    const metadata = stampCards(twins, calls, cardOnScreen, isFirst ? turn : undefined);
    if (!isFirst || userMessage === undefined) return responseTo(call.part, output, metadata);
    return responseTo(call.part, { ...(output === SKIPPED ? SKIPPED : { result: output }), userMessage }, metadata);
  });
}

export function toResumedCall({ part, interrupted, answer }: OpenCall): ResumedCall {
  const call = { id: part.toolCallId, ...identityOf(part), interrupted };
  if (answer && 'resumed' in answer) return call;
  const { state = part.state, errorText = '' } = cardOf(answer) ?? {};
  const toolCallId = call.id;
  const change: UIMessageChunk =
    state === 'output-denied'
      ? { type: 'tool-output-denied', toolCallId }
      : { type: 'tool-output-error', toolCallId, errorText };
  return { ...call, confirmation: state === part.state ? [] : [change] };
}

/** Genkit keeps the result of a call that ran beside an interrupt, unless that result is falsy. */
function needsAnswer({ part, interrupted }: OpenCall): boolean {
  return interrupted || !part.output;
}

/** Genkit gives the first answer for a name and ref to every call that has them. */
function twinsOf(call: OpenCall, calls: OpenCall[]): OpenCall[] {
  return calls.filter(({ part }) => isEqualJson(identityOf(part), identityOf(call.part)));
}

function disagree(twins: OpenCall[]): boolean {
  const sent = ({ answer }: OpenCall) => answer && { ...answer, card: undefined };
  const [first, ...rest] = twins.filter(needsAnswer).map(sent);
  return rest.some((other) => !isEqualJson(other, first));
}

function cardOf(answer: Answer): Card | undefined {
  return answer && 'card' in answer ? answer.card : undefined;
}

function stampCards(
  twins: OpenCall[],
  calls: OpenCall[],
  toCard: (call: OpenCall) => Card | undefined,
  turn?: TurnStamp,
) {
  const cards = twins.flatMap((twin) => (toCard(twin) ? [[calls.indexOf(twin), toCard(twin)]] : []));
  return cards.length ? stamp({ turn, cards: Object.fromEntries(cards) }) : undefined;
}

export function responseTo(part: ToolPart, output: unknown, metadata?: Metadata): ResponsePart {
  return { toolResponse: { ...identityOf(part), output }, ...(metadata && { metadata }) };
}
