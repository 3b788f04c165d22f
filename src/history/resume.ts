// The user's answers as Genkit's own routes take them. Genkit pairs them with calls by name and ref alone.

import { isRerun, toResumed, type Verdict } from '../formats/command';
import { type TurnStamp, withStamp } from '../formats/stamp';
import { keyOfCall } from '../genkit/call-queue';
import { GenkitChatError } from '../genkit/errors';
import type { RequestPart, ResponsePart, Resume } from '../genkit/protocol';
import { isEqualJson } from '../util/json';
import { type OpenCall, SKIP, SKIPPED, toOutput, toResponse, toVerdict } from './call-answers';
import { identityOf, requestOf, toolNameOf } from './ui-parts';

/** Throws unless every call has an answer. */
export function assertAreAnswered(calls: OpenCall[]): void {
  const unanswered = calls.find(({ answer }) => !answer);
  if (unanswered) {
    throw refusal(`${toolNameOf(unanswered.part)} has no answer yet. Answer it`);
  }
}

/** Throws unless Genkit can give each call its own answer. */
export function toResume(calls: OpenCall[]): Resume {
  const toAnswer = calls.filter(needsAnswer);
  assertAreAnswered(toAnswer);
  const [ambiguous] = ambiguousAmong(calls);
  if (ambiguous) {
    throw refusal(
      `The agent cannot tell its calls to ${toolNameOf(ambiguous.part)} apart. Add completeToolCalls() to it`,
    );
  }

  const restart = toAnswer.flatMap(({ part, answer }): RequestPart[] =>
    isRerun(answer) ? [{ toolRequest: requestOf(part), metadata: { resumed: toResumed(answer) } }] : [],
  );
  const respond = toAnswer.flatMap(({ part, answer }) =>
    isRerun(answer) ? [] : toResponse(identityOf(part), toVerdict(answer)),
  );
  return { ...(respond.length > 0 && { respond }), ...(restart.length > 0 && { restart }) };
}

/**
 * Responses that close every call, for a user who has typed past them. The turn's stamp and `userMessage` ride in the
 * response to an interrupt, the only kind that every server stores, and in a skipped one if there is any.
 */
export function toSkippingResponses(calls: OpenCall[], turn: TurnStamp, userMessage?: string): ResponsePart[] {
  const ambiguous = ambiguousAmong(calls);
  const closed = calls
    .filter(needsAnswer)
    .map((call) => ({ ...call, verdict: ambiguous.has(call) ? SKIP : toVerdict(call.answer) }));
  const interrupts = closed.filter(({ interrupted }) => interrupted);
  const carrier = interrupts.find(({ verdict }) => verdict.kind === 'skip') ?? interrupts[0] ?? closed[0];
  return closed.map((call) => {
    const response = toResponse(identityOf(call.part), call.verdict);
    return call === carrier ? withStamp(withUserMessage(response, call.verdict, userMessage), { turn }) : response;
  });
}

function withUserMessage(response: ResponsePart, verdict: Verdict, userMessage: string | undefined): ResponsePart {
  if (!userMessage) {
    return response;
  }
  const output = { ...(verdict.kind === 'skip' ? SKIPPED : { result: toOutput(verdict) }), userMessage };
  const carrying = { ...response, toolResponse: { ...response.toolResponse, output } };
  return verdict.kind === 'output'
    ? withStamp(carrying, { outcome: 'succeeded', card: { output: verdict.output } })
    : carrying;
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
    const hasFirstInput = !isRerun(answer) || isEqualJson(part.input, twins[0]?.part.input);
    return hasFirstInput && isEqualJson(answer, toAnswer[0]?.answer);
  });
}

function refusal(problem: string): GenkitChatError {
  return new GenkitChatError('FAILED_PRECONDITION', `${problem}, or send a message to skip the call.`);
}
