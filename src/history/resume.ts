import { type Card, type Stamp, type TurnStamp, withStamp } from '../formats/stamp';
import { keyOfCall } from '../genkit/call-queue';
import { GenkitChatError } from '../genkit/errors';
import type { RequestPart, ResponsePart, Resume } from '../genkit/protocol';
import { isEqualJson } from '../util/json';
import { type OpenCall, responseTo, SKIPPED } from './call-answers';
import { identityOf, requestOf, toolNameOf } from './ui-parts';

/** The answers on the screen as a `resume`. Throws unless Genkit can give each call its own. */
export function toResume(calls: OpenCall[]): Resume {
  const toAnswer = calls.filter(needsAnswer);
  const unanswered = toAnswer.find(({ answer }) => answer.kind === 'unanswered');
  if (unanswered) {
    throw refusal(`${toolNameOf(unanswered.part)} has no answer yet. Answer it`);
  }
  const [ambiguous] = ambiguousAmong(calls);
  if (ambiguous) {
    throw refusal(
      `The agent cannot tell its calls to ${toolNameOf(ambiguous.part)} apart. Add completeToolCalls() to it`,
    );
  }

  const restart = toAnswer.flatMap(({ part, answer }): RequestPart[] =>
    answer.kind === 'restart' ? [{ toolRequest: requestOf(part), metadata: { resumed: answer.resumed } }] : [],
  );
  const cards = calls.map(({ answer }) => (answer.kind === 'response' ? answer.card : undefined));
  const answered = toAnswer.filter(({ answer }) => answer.kind === 'response');
  const respond = stampedResponses(answered, cards.some(Boolean) ? { cards } : undefined);
  return { ...(respond.length > 0 && { respond }), ...(restart.length > 0 && { restart }) };
}

/**
 * Responses that close every call, for a user who has typed past them. Nothing is restarted.
 * `userMessage` rides in a skipped call's response if there is one, and otherwise beside a result.
 */
export function toSkippingResponses(
  calls: OpenCall[],
  { turn, userMessage }: { turn?: TurnStamp; userMessage?: string },
): ResponsePart[] {
  const ambiguous = ambiguousAmong(calls);
  const closed = calls
    .filter(needsAnswer)
    .map((call): OpenCall => (ambiguous.has(call) ? { ...call, answer: { kind: 'unanswered' } } : call));
  const interrupts = closed.filter(({ interrupted }) => interrupted);
  const carrier = interrupts.find(({ answer }) => answer.kind !== 'response') ?? interrupts[0];
  const carrying = closed.map((call) => (call === carrier && userMessage ? withUserMessage(call, userMessage) : call));
  // These cards stay on the screen as they are.
  const cards = calls.map(
    ({ part: { state, output, errorText, approval } }): Card => ({ state, output, errorText, approval }),
  );
  return stampedResponses(carrying, { turn, cards });
}

function withUserMessage(call: OpenCall, userMessage: string): OpenCall {
  const result = call.answer.kind === 'response' ? { result: call.answer.output } : SKIPPED;
  return { ...call, answer: { kind: 'response', output: { ...result, userMessage } } };
}

/** The stamp goes on the response to an interrupt, the only kind that every server stores. */
function stampedResponses(calls: OpenCall[], stamp: Stamp | undefined): ResponsePart[] {
  const carrier = calls.find(({ interrupted }) => interrupted) ?? calls[0];
  return calls.map((call) => (stamp && call === carrier ? withStamp(responseTo(call), stamp) : responseTo(call)));
}

/** Genkit keeps the result of a call that ran beside an interrupt, unless that result is falsy. */
function needsAnswer({ part, interrupted }: OpenCall): boolean {
  return interrupted || !part.output;
}

/** Genkit gives the first answer for a name and ref to every call that has them, and checks a restart against the first. */
function ambiguousAmong(calls: OpenCall[]): Set<OpenCall> {
  const groups = new Map<string, OpenCall[]>();
  for (const call of calls) {
    const key = keyOfCall(identityOf(call.part));
    const twins = groups.get(key) ?? [];
    twins.push(call);
    groups.set(key, twins);
  }
  return new Set([...groups.values()].flatMap((twins) => (areAlike(twins) ? [] : twins.filter(needsAnswer))));
}

function areAlike(twins: OpenCall[]): boolean {
  const toAnswer = twins.filter(needsAnswer);
  return toAnswer.every(({ part, answer }) => {
    const hasFirstInput = answer.kind !== 'restart' || isEqualJson(part.input, twins[0]?.part.input);
    return hasFirstInput && isEqualJson({ ...answer, card: undefined }, { ...toAnswer[0]?.answer, card: undefined });
  });
}

function refusal(problem: string): GenkitChatError {
  return new GenkitChatError('FAILED_PRECONDITION', `${problem}, or send a message to skip the call.`);
}
