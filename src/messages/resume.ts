import { GenkitChatError } from '../genkit-chat-error';
import { isEqualJson } from '../json';
import type { RequestPart, ResponsePart, Resume } from '../protocol';
import { type OpenCall, SKIPPED } from './open-calls';
import { type Stamp, stamp, type TurnStamp } from './stamp';
import { identityOf } from './ui-parts';

/** The answers on the screen as a `resume`. Throws unless Genkit can give each call its own. */
export function toResume(calls: OpenCall[]): Resume {
  const answered: OpenCall[] = [];
  const restart: RequestPart[] = [];
  for (const call of calls.filter(needsAnswer)) {
    const { part, output, resumed } = call;
    const toolRequest = { ...identityOf(part), input: part.input };
    // Genkit checks a restart's input against the first call of that name and ref.
    const hasOtherInput = resumed !== undefined && !isEqualJson(twinsOf(call, calls)[0]?.part.input, part.input);
    if (resumed === undefined && output === SKIPPED) refuse(`${toolRequest.name} has no answer yet. Answer it`);
    if (hasOtherInput || isAmbiguous(call, calls)) {
      refuse(`The agent cannot tell its calls to ${toolRequest.name} apart. Add completeToolCalls() to it`);
    }
    if (resumed === undefined) answered.push(call);
    else restart.push({ toolRequest, metadata: { resumed } });
  }
  const cards = calls.map(({ card }) => card);
  return {
    ...(answered.length && { respond: toResponses(answered, cards.some(Boolean) ? { cards } : undefined) }),
    ...(restart.length && { restart }),
  };
}

/**
 * Responses that close every call, for a user who has typed past them. Nothing is restarted.
 * `userMessage` rides in a skipped call's response if there is one, and otherwise beside a result.
 */
export function toSkippingResponses(calls: OpenCall[], turn: TurnStamp, userMessage?: string): ResponsePart[] {
  const closed = calls
    .filter(needsAnswer)
    .map((call) => ({ ...call, ...(isAmbiguous(call, calls) && { output: SKIPPED }) }));
  const skipped = closed.find(({ output }) => output === SKIPPED);
  const carrier = skipped ?? closed[0];
  if (carrier && userMessage) carrier.output = { ...(skipped ? SKIPPED : { result: carrier.output }), userMessage };
  // These cards stay on the screen as they are.
  const cards = calls.map(({ part: { state, output, errorText, approval } }) => ({
    state,
    output,
    errorText,
    approval,
  }));
  return toResponses(closed, { turn, cards });
}

/** The stamp goes on the first response, the only one that Genkit is sure to store. */
export function toResponses(calls: OpenCall[], fields?: Stamp): ResponsePart[] {
  return calls.map(({ part, output }, index) => ({
    toolResponse: { ...identityOf(part), output },
    ...(fields && !index && { metadata: stamp(fields) }),
  }));
}

/** Genkit keeps the result of a call that ran beside an interrupt, unless that result is falsy. */
function needsAnswer({ part, interrupted }: OpenCall): boolean {
  return interrupted || !part.output;
}

function twinsOf(call: OpenCall, calls: OpenCall[]): OpenCall[] {
  return calls.filter(({ part }) => isEqualJson(identityOf(part), identityOf(call.part)));
}

/** Genkit gives the first answer for a name and ref to every call that has them. */
function isAmbiguous(call: OpenCall, calls: OpenCall[]): boolean {
  return twinsOf(call, calls).some(
    (twin) => needsAnswer(twin) && !isEqualJson([twin.output, twin.resumed], [call.output, call.resumed]),
  );
}

function refuse(problem: string): never {
  throw new GenkitChatError('FAILED_PRECONDITION', `${problem}, or send a message to skip the call.`);
}
