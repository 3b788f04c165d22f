// Closing the calls that the stored chat waits on, and opening those again that never got their result.

import { isRerun, type NamedAnswer, toResumed } from '../../formats/command';
import { readOutcome, readStamp, withStamp, withWritten } from '../../formats/stamp';
import { keyOfCall, queueCalls } from '../../genkit/call-queue';
import { isOpenInterrupt, isRequest, isResponse } from '../../genkit/parts';
import type { Message, Part, RequestPart, ResponsePart, Resume } from '../../genkit/protocol';
import { SKIP, toResponse, toVerdict } from '../../history/call-answers';
import { isEqualJson } from '../../util/json';
import type { Job } from '../agent/job';
import { badRequest, publicError } from '../errors';
import type { CallDecision } from '../options';
import { lastReportIn, withReport } from '../stored-answer';

/** A call of the message that the chat waits on, and the user's answer if it is open and has one. */
interface AnsweredCall {
  request: RequestPart;
  answer: NamedAnswer | undefined;
}

const DECISIONS = {
  approve: 'approve',
  restart: 'approve',
  deny: 'deny',
  output: 'output',
  error: 'output',
  skip: 'skip',
} as const;

/** The last message, if the agent waits for answers to its calls. */
export function findWaitingMessage(history: Message[]): Message | undefined {
  const last = history.at(-1);
  return last?.role === 'model' && last.content.some(isOpenInterrupt) ? last : undefined;
}

export function pairAnswers({ content }: Message, answers: NamedAnswer[]): AnsweredCall[] {
  const unpaired = queueCalls(answers, (answer) => answer);
  return content
    .filter(isRequest)
    .map((request) => ({ request, answer: isOpenInterrupt(request) ? unpaired.take(request.toolRequest) : undefined }));
}

/** Gives `undefined` if an answer is to a call that the message does not have. `shown` is it after `clientTransform`. */
export function answerCalls(
  message: Message,
  answers: NamedAnswer[],
  shown: Message | undefined,
): { message: Message; resume: Resume } | undefined {
  const known = queueCalls(message.content.filter(isRequest), ({ toolRequest }) => toolRequest);
  if (!answers.every((answer) => known.find(answer))) {
    return undefined;
  }
  const shownRequests = queueCalls(shown?.content.filter(isRequest) ?? [], ({ toolRequest }) => toolRequest);
  const respond: ResponsePart[] = [];
  const restart: RequestPart[] = [];
  const calls = assertCanBeToldApart(pairAnswers(message, answers));
  for (const { request, answer } of calls) {
    const { toolRequest } = request;
    const shownInput = (shownRequests.take(toolRequest) ?? request).toolRequest.input;
    if (!isOpenInterrupt(request)) {
      respond.push(toPendingResponse(request));
    } else if (!answer) {
      throw badRequest(`The call to ${toolRequest.name} has no answer.`);
    } else if (!isRerun(answer)) {
      respond.push(toResponse(toolRequest, answer));
    } else if ([toolRequest.input, shownInput].some((input) => isEqualJson(answer.input ?? {}, input ?? {}))) {
      restart.push({ toolRequest, metadata: { resumed: toResumed(answer) ?? true } });
    } else {
      throw badRequest(`A restart of ${toolRequest.name} must have the input that the model gave.`);
    }
  }
  return { message: resolved(withApprovalReasons(message, calls)), resume: { respond, restart } };
}

/** A tool that has asked again keeps only the reason of its latest approval. */
function withApprovalReasons(message: Message, calls: AnsweredCall[]): Message {
  const answers = new Map<Part, NamedAnswer | undefined>(calls.map(({ request, answer }) => [request, answer]));
  const content = message.content.map((part) => {
    const answer = answers.get(part);
    const approvalReason = answer?.kind === 'approve' ? answer.reason : undefined;
    return answer && approvalReason !== readStamp(part).approvalReason ? withStamp(part, { approvalReason }) : part;
  });
  return { ...message, content };
}

/** Genkit gives the first answer for a name and ref to every call that has them. Only its own route stores such twins. */
function assertCanBeToldApart(calls: AnsweredCall[]): AnsweredCall[] {
  const firsts = new Map(calls.toReversed().map((call) => [keyOfCall(call.request.toolRequest), call]));
  const twin = calls.find(
    ({ request, answer }) => !isEqualJson(answer, firsts.get(keyOfCall(request.toolRequest))?.answer),
  );
  if (twin) {
    const { name } = twin.request.toolRequest;
    throw publicError(
      'FAILED_PRECONDITION',
      `The agent cannot tell its calls to ${name} apart. Send a message to skip them.`,
    );
  }
  return calls;
}

/** The two messages that close every call for a user who has typed past them. */
export function skipCalls(message: Message, answers: NamedAnswer[]): Message[] {
  const content = pairAnswers(message, answers).map(({ request, answer }) =>
    isOpenInterrupt(request) ? toResponse(request.toolRequest, toVerdict(answer)) : toPendingResponse(request),
  );
  return [resolved(message), withStamp<Message>({ role: 'tool', content }, { isTypedPast: true })];
}

/** Whether these messages hold the results of just these answers. */
export function areAnsweredIn(messages: Message[], answers: NamedAnswer[]): boolean {
  const results = queueCalls(
    messages.flatMap(({ content }) => content.filter(isResponse)),
    ({ toolResponse }) => toolResponse,
  );
  return answers.every((answer) => {
    const result = results.take(answer);
    const wasClosed = result && ['denied', 'skipped'].includes(readOutcome(result));
    return result && !wasClosed && (answer.kind !== 'output' || isEqualJson(answer.output, result.toolResponse.output));
  });
}

/** What `onTurnStart` is told of each open call. */
export function toDecisions(message: Message, answers: NamedAnswer[]): CallDecision[] {
  return pairAnswers(message, answers)
    .filter(({ request }) => isOpenInterrupt(request))
    .map(({ request: { toolRequest }, answer = SKIP }) => ({
      toolName: toolRequest.name,
      input: toolRequest.input,
      kind: DECISIONS[answer.kind],
    }));
}

/** A call that ran beside the interrupts keeps the server's result, whatever the client says. */
function toPendingResponse(request: RequestPart): ResponsePart {
  const { name, ref } = request.toolRequest;
  const { toolResponse, metadata } = readStamp(request).response ?? {};
  return {
    toolResponse: { ...toolResponse, name, ref, output: request.metadata?.pendingOutput },
    metadata: { ...metadata, source: 'pending' },
  };
}

function resolved(message: Message): Message {
  const content = message.content.map((part): Part => {
    const { interrupt, ...metadata } = part.metadata ?? {};
    return interrupt ? { ...part, metadata: { ...metadata, resolvedInterrupt: interrupt } } : part;
  });
  return { ...message, content };
}

type Reopened = Pick<Job, 'input' | 'mayHaveRun'> & { messages: Message[] };

/**
 * Takes the last step's results off the history, to run the calls that may be run again. Gives `undefined` if there
 * are none. A tool that had started runs again only if it is idempotent, and only while its key is still good.
 */
export function reopenCalls(
  history: Message[],
  { now, runsUnstarted }: { now: number; runsUnstarted: boolean },
): Reopened | undefined {
  const [calls, results] = [history.at(-2), history.at(-1)];
  if (!calls || results?.role !== 'tool') {
    return undefined;
  }
  const responses = queueCalls(results.content.filter(isResponse), ({ toolResponse }) => toolResponse);
  const respond: ResponsePart[] = [];
  const restart: RequestPart[] = [];
  const mayHaveRun: RequestPart[] = [];
  for (const request of calls.content.filter(isRequest)) {
    const response = responses.take(request.toolRequest);
    const { resumed, rerunsUntil = 0 } = readStamp(request);
    const { outcome, isStandIn } = readStamp(response ?? {});
    const hasStarted = outcome === 'unknown';
    const runsAgain = isStandIn && (hasStarted ? now < rerunsUntil : runsUnstarted);
    if (runsAgain) {
      // With any other `resumed` than it had, a tool would skip its approval.
      restart.push({ toolRequest: request.toolRequest, ...(resumed !== undefined && { metadata: { resumed } }) });
      mayHaveRun.push(...(hasStarted ? [request] : []));
    } else if (response) {
      respond.push(response);
    }
  }
  const reopened = [...history.slice(0, -2), withWritten(calls, readStamp(results).written ?? [])];
  const messages = withReport(reopened, lastReportIn(history));
  return restart.length > 0 ? { messages, input: { resume: { respond, restart } }, mayHaveRun } : undefined;
}

/** How a dead turn's draft goes on. Its own output begins at `start`. Gives `undefined` if it had come to its end. */
export function afterTakeover(draft: Message[], start: number, now: number): Reopened | undefined {
  const index = draft.findLastIndex(({ role }) => role !== 'tool');
  const last = draft[index];
  if (last?.content.some(isOpenInterrupt)) {
    return undefined;
  }
  const isCutOff = last?.role === 'model' && index >= start && (index === draft.length - 1 || readStamp(last).isCutOff);
  if (isCutOff) {
    return { messages: withReport(draft.slice(0, index), lastReportIn(draft)), input: {} };
  }
  return reopenCalls(draft, { now, runsUnstarted: true }) ?? { messages: draft, input: {} };
}
